struct pool {
    struct axis y, x;
    int32_t channels;
    enum { POOL_MAX, POOL_AVERAGE, POOL_RESCALED } kind;
    int32_t offset, zero; /* added before and after rescaling */
    struct rescale by;
    int32_t min, max;
};

HELPER int32_t pool_start(const struct pool *p) { return p->kind == POOL_MAX ? INT8_MIN : 0; }

/* Take in one channel of so many pixels. */
HELPER int32_t pooled(const struct pool *p, int32_t held, const int8_t *in, int pixels)
{
    const int step = p->channels, stop = pixels * step;
    if (p->kind == POOL_MAX)
        for (int i = 0; i != stop; i += step) held = most(held, in[i]);
    else
        for (int i = 0; i != stop; i += step) held += in[i];
    return held;
}

HELPER int8_t pool_result(const struct pool *p, int32_t held, int pixels)
{
    if (p->kind == POOL_AVERAGE) held = (held + (held > 0 ? pixels : -pixels) / 2) / pixels;
    if (p->kind == POOL_RESCALED) held = plus(rescaled(held + p->offset, p->by), p->zero);
    return (int8_t)clamp(held, p->min, p->max);
}

KERNEL void pool(const struct pool *p, const int8_t *in, int8_t *out, int row, int rows)
{
    const struct axis down = band(&p->y, row, rows);
    for (int y = 0; y < rows; y++) {
        const struct taps v = taps_at(&down, y);
        for (int x = 0; x < p->x.outputs; x++) {
            const struct taps h = taps_at(&p->x, x);
            const int width = h.stop - h.first;
            for (int channel = 0; channel < p->channels; channel++) {
                int32_t held = pool_start(p);
                for (int i = v.origin + v.first; i < v.origin + v.stop; i++) {
                    const int pixel = i * p->x.size + h.origin + h.first;
                    held = pooled(p, held, in + pixel * p->channels + channel, width);
                }
                *out++ = pool_result(p, held, width * (v.stop - v.first));
            }
        }
    }
}

/* Each row of x.size pixels becomes one pixel. */
KERNEL void reduce(const struct pool *p, const int8_t *in, int8_t *out, int row, int rows)
{
    for (row = 0; row < rows; row++, in += p->x.size * p->channels)
        for (int channel = 0; channel < p->channels; channel++)
            *out++ = pool_result(p, pooled(p, pool_start(p), in + channel, p->x.size), p->x.size);
}

/* All rows together become one pixel, which the last call writes. */
KERNEL void reduce_by_rows(const struct pool *p, const int8_t *in, int8_t *out, void *scratch,
                           int row, int rows)
{
    arena_int32 *held = scratch;
    for (int i = 0; i < p->channels; i++) {
        held[i] = pooled(p, row ? held[i] : pool_start(p), in + i, rows * p->x.size);
        if (row + rows == p->y.size) out[i] = pool_result(p, held[i], p->y.size * p->x.size);
    }
}
