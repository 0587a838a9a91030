/* How the sum for each output channel becomes an int8. */
struct sums {
    int32_t count;
    const int32_t *bias, *multipliers, *shifts;
    int32_t shared; /* whether one multiplier and one shift serve all channels */
    int32_t zero, min, max;
};

HELPER int8_t requantised(const struct sums *p, int32_t sum, int channel)
{
    const int which = p->shared ? 0 : channel;
    sum = scaled(plus(sum, p->bias[channel]), p->multipliers[which], p->shifts[which]);
    return (int8_t)clamp(plus(sum, p->zero), p->min, p->max);
}

HELPER void two_dots(int32_t sums[2], const int8_t *x, int32_t offset, const int8_t *first,
                     const int8_t *second, int count)
{
    const int8_t *const end = x + count;
#if defined(HAS_PAIRS)
    for (const int8_t *fours = x + (count & ~3); x != fours; x += 4, first += 4, second += 4) {
        const struct pairs values = widened(x, offset);
        sums[0] = plus_dot(sums[0], values, first);
        sums[1] = plus_dot(sums[1], values, second);
    }
#endif
    while (x != end) {
        const int32_t value = *x++ + offset;
        sums[0] += value * *first++;
        sums[1] += value * *second++;
    }
}

struct convolution {
    struct axis y, x;
    int32_t channels, offset;
    int32_t groups; /* 0 if it is depthwise */
    const int8_t *weights;
    struct sums sums;
};

/* The taps of one output pixel that fall inside the image, as lines of taps. */
struct patch {
    const int8_t *in, *weights; /* at the first */
    int lines, taps;
    int in_line, in_tap, weights_line, weights_tap; /* strides */
};

typedef void pixel_kernel(const struct convolution *, const struct patch *, int8_t *out);

/* `depth` is the number of weights from one tap to the next. */
HELPER void each_pixel(const struct convolution *p, const int8_t *in, int8_t *out, int row, int rows,
                       int depth, pixel_kernel *kernel)
{
    const struct axis down = band(&p->y, row, rows);
    const int in_line = down.dilation * p->x.size * p->channels;
    const int in_tap = p->x.dilation * p->channels;
    for (int y = 0; y < rows; y++) {
        const struct taps v = taps_at(&down, y);
        for (int x = 0; x < p->x.outputs; x++, out += p->sums.count) {
            const struct taps h = taps_at(&p->x, x);
            struct patch patch = {in, p->weights, v.stop - v.first, h.stop - h.first,
                                  in_line, in_tap, p->x.taps * depth, depth};
            if (patch.lines > 0 && patch.taps > 0) {
                patch.in += (v.origin * p->x.size + h.origin) * p->channels + v.first * in_line +
                            h.first * in_tap;
                patch.weights += (v.first * p->x.taps + h.first) * depth;
            } else { /* a dilated filter can miss the image */
                patch.lines = patch.taps = 0;
            }
            if (patch.taps == 1) { /* one long line is quicker than many short ones */
                patch.taps = patch.lines, patch.lines = 1;
                patch.in_tap = in_line, patch.weights_tap = patch.weights_line;
            }
            kernel(p, &patch, out);
        }
    }
}

KERNEL void convolve_pixel(const struct convolution *p, const struct patch *patch,
                           int8_t *restrict out)
{
    const int depth = p->channels / p->groups, in_group = p->sums.count / p->groups;
    const int filter = p->y.taps * p->x.taps * depth;
    /* Taps that lie side by side in the image and in the filter make one longer product. */
    const int joined = patch->in_tap == depth && patch->weights_tap == depth;
    const int taps = joined ? 1 : patch->taps, length = joined ? patch->taps * depth : depth;
    const int8_t *in = patch->in, *weights = patch->weights;
    for (int channel = 0, stop = in_group; channel < p->sums.count; stop += in_group, in += depth)
        while (channel < stop) {
            /* Two filters share each load. The last of a group may have to pair with itself. */
            const int second = channel + 1 < stop ? filter : 0;
            int32_t sums[2] = {0, 0};
            for (int j = 0; j < taps; j++) {
                const int8_t *x = in + j * patch->in_tap, *w = weights + j * patch->weights_tap;
                for (int i = patch->lines; i; x += patch->in_line, w += patch->weights_line) {
                    two_dots(sums, x, p->offset, w, w + second, length);
                    if (!--i) break;
                }
            }
            out[channel] = requantised(&p->sums, sums[0], channel), channel++;
            if (second) out[channel] = requantised(&p->sums, sums[1], channel), channel++;
            if (channel < p->sums.count) weights += filter + second;
        }
}

KERNEL void convolve(const struct convolution *p, const int8_t *in, int8_t *out, int row, int rows)
{
    each_pixel(p, in, out, row, rows, p->channels / p->groups, convolve_pixel);
}

KERNEL void depthwise_pixel(const struct convolution *p, const struct patch *patch, int8_t *out)
{
    const int count = p->sums.count, multiplier = count / p->channels;
    const int in_tap = patch->in_tap, weights_tap = patch->weights_tap;
    const int32_t offset = p->offset;
    int channel = 0;
    for (; multiplier == 1 && channel + 4 <= count; channel += 4) {
        int32_t a = 0, b = 0, c = 0, d = 0;
        for (int i = 0; i < patch->lines; i++) {
            const int8_t *x = patch->in + i * patch->in_line + channel;
            const int8_t *w = patch->weights + i * patch->weights_line + channel;
            for (int j = patch->taps;; x += in_tap, w += weights_tap) {
                a += (x[0] + offset) * w[0];
                b += (x[1] + offset) * w[1];
                c += (x[2] + offset) * w[2];
                d += (x[3] + offset) * w[3];
                if (!--j) break;
            }
        }
        out[channel] = requantised(&p->sums, a, channel);
        out[channel + 1] = requantised(&p->sums, b, channel + 1);
        out[channel + 2] = requantised(&p->sums, c, channel + 2);
        out[channel + 3] = requantised(&p->sums, d, channel + 3);
    }
    for (; channel < count; channel++) {
        int32_t sum = 0;
        for (int i = 0; i < patch->lines; i++) {
            const int8_t *x = patch->in + i * patch->in_line + channel / multiplier;
            const int8_t *w = patch->weights + i * patch->weights_line + channel;
            for (int j = 0; j < patch->taps; j++) sum += (x[j * in_tap] + offset) * w[j * weights_tap];
        }
        out[channel] = requantised(&p->sums, sum, channel);
    }
}

KERNEL void depthwise(const struct convolution *p, const int8_t *in, int8_t *out, int row, int rows)
{
    each_pixel(p, in, out, row, rows, p->sums.count, depthwise_pixel);
}

/* The input's offset is in the bias. */
struct dense {
    int32_t depth, part;
    const int8_t *weights;
    struct sums sums;
};

KERNEL void dense(const struct dense *p, const int8_t *in, int8_t *out, int row, int rows)
{
    for (row = 0; row < rows; row++, in += p->depth)
        for (int i = 0; i < p->sums.count; i++)
            *out++ = requantised(&p->sums, dot(in, p->weights + i * p->depth, p->depth), i);
}

/* Here a row is a part of the one input vector. */
KERNEL void dense_in_parts(const struct dense *p, const int8_t *in, int8_t *out, void *scratch,
                           int row, int rows)
{
    arena_int32 *sums = scratch;
    const int start = row * p->part, length = rows * p->part;
    for (int i = 0; i < p->sums.count; i++) {
        sums[i] = (row ? sums[i] : 0) + dot(in, p->weights + i * p->depth + start, length);
        if (start + length == p->depth) out[i] = requantised(&p->sums, sums[i], i);
    }
}
