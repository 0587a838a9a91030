struct look_up {
    int32_t row;
    const int8_t *table;
};

KERNEL void look_up(const struct look_up *p, const int8_t *in, int8_t *out, int row, int rows)
{
    const int8_t *table = p->table;
    (void)row;
    for (const int8_t *end = in + rows * p->row; in != end;) *out++ = table[(uint8_t)*in++];
}

enum type { TYPE_INT8, TYPE_UINT8, TYPE_INT16, TYPE_INT32, TYPE_FLOAT32 };

struct convert {
    int32_t row;
    enum type from, to;
    float scale;
    int32_t offset;
    struct rescale by;
    int32_t zero, min, max;
};

HELPER int32_t load(enum type type, const void *from, int i)
{
    if (type == TYPE_INT8) return ((const int8_t *)from)[i];
    if (type == TYPE_UINT8) return ((const uint8_t *)from)[i];
    return type == TYPE_INT16 ? ((const arena_int16 *)from)[i] : ((const arena_int32 *)from)[i];
}

HELPER void store(enum type type, void *to, int i, int32_t value)
{
    if (type <= TYPE_UINT8) ((uint8_t *)to)[i] = (uint8_t)value;
    else if (type == TYPE_INT16) ((arena_int16 *)to)[i] = (int16_t)value;
    else ((arena_int32 *)to)[i] = value;
}

KERNEL void quantize(const struct convert *shared, const void *in, void *out, int row, int rows)
{
    const struct convert p = *shared;
    (void)row;
    for (int i = 0; i < rows * p.row; i++) {
        const float x = ((const arena_float *)in)[i] / p.scale;
        /* Twice x, cut to an integer, tells on which side of a half x lies. NaN gives the least. */
        const int32_t twice = x > -1e6f ? x < 1e6f ? (int32_t)(2 * x) : 2000000 : -2000000;
        store(p.to, out, i, clamp(twice - twice / 2 + p.zero, p.min, p.max));
    }
}

KERNEL void dequantize(const struct convert *shared, const void *in, void *out, int row, int rows)
{
    const struct convert p = *shared;
    (void)row;
    for (int i = 0; i < rows * p.row; i++)
        ((arena_float *)out)[i] = p.scale * (float)(load(p.from, in, i) + p.offset);
}

KERNEL void requantize(const struct convert *shared, const void *in, void *out, int row, int rows)
{
    const struct convert p = *shared;
    (void)row;
    for (int i = 0; i < rows * p.row; i++) {
        const int32_t value = rescaled(plus(load(p.from, in, i), p.offset), p.by);
        store(p.to, out, i, clamp(plus(value, p.zero), p.min, p.max));
    }
}
