/* A matrix product into Q3.12. The input's offset is in the bias. */
struct gate {
    const int8_t *weights;
    const int32_t *bias;
    struct rescale by;
};

struct lstm {
    int32_t depth, units, batches;
    int32_t rows_in_turn;                       /* that belong to one batch */
    struct gate from_input[4], from_hidden[4];  /* the input, forget, cell and output gates */
    struct rescale added, shown;                /* into the cell's scale, and the output's */
    int32_t zero, clip, cell_shift;
    const uint16_t *sigmoid;                    /* of i / 24, times 65536 */
};

HELPER int32_t to_int16(int32_t x)
{
#if defined(__GNUC__) && defined(__ARM_FEATURE_SAT)
    return (int32_t)__builtin_arm_ssat(x, 16);
#else
    return clamp(x, INT16_MIN, INT16_MAX);
#endif
}

/* The table's value at |x| / 2^bits, times 2^bits, by linear interpolation. */
HELPER int32_t interpolated(const uint16_t *table, int32_t x, int bits)
{
    const int32_t size = x < 0 ? -x : x, at = size >> bits;
    return (table[at] << bits) + (size - (at << bits)) * (table[at + 1] - table[at]);
}

/* From Q3.12, which never reaches the table's end, to Q0.15. */
HELPER int32_t lstm_sigmoid(const uint16_t *table, int32_t x)
{
    const int32_t upper = (interpolated(table, 3 * x, 9) + 512) >> 10;
    return x >= 0 ? upper : 32768 - upper;
}

/* To Q0.15, from x * 2^shift in Q3.12. */
HELPER int32_t lstm_tanh(const uint16_t *table, int32_t x, int shift)
{
    x = shift >= 0 ? x * (3 << shift) : (3 * x + (1 << (-shift - 1))) >> -shift;
    const int32_t near = x > -(255 << 8) && x < 255 << 8;
    const int32_t size = near ? (interpolated(table, x, 8) - (1 << 23) + 128) >> 8 : INT16_MAX;
    return x >= 0 ? size : -size;
}

/* Update one unit's cell from the sums of its four gates, and return its output. */
HELPER int8_t lstm_unit(const struct lstm *p, const int32_t sums[4], arena_int16 *cell)
{
    const uint16_t *table = p->sigmoid;
    const int32_t kept = scaled(lstm_sigmoid(table, sums[1]) * *cell, 1 << 30, -14);
    const int32_t added = rescaled(lstm_sigmoid(table, sums[0]) * lstm_tanh(table, sums[2], 0), p->added);
    const int32_t held = clamp(to_int16(to_int16(kept) + to_int16(added)), -p->clip, p->clip);
    const int32_t shown = lstm_sigmoid(table, sums[3]) * lstm_tanh(table, held, p->cell_shift);
    *cell = (int16_t)held;
    return (int8_t)clamp(plus(rescaled(shown, p->shown), p->zero), INT8_MIN, INT8_MAX);
}

HELPER int32_t gate_sum(const struct gate *gate, const int8_t *in, int depth, int unit)
{
    const int32_t sum = dot(in, gate->weights + unit * depth, depth);
    return to_int16(rescaled(plus(sum, gate->bias[unit]), gate->by));
}

KERNEL void lstm(const struct lstm *restrict p, const int8_t *in, int8_t *out, int8_t *hidden,
                 void *cells, int row, int rows)
{
    for (; rows; rows--, row++, in += p->depth, out += p->units) {
        const int start = row / p->rows_in_turn % p->batches * p->units;
        for (int unit = 0; unit < p->units; unit++) {
            int32_t sums[4];
            for (int i = 0; i < 4; i++)
                sums[i] = to_int16(gate_sum(&p->from_input[i], in, p->depth, unit) +
                                   gate_sum(&p->from_hidden[i], hidden + start, p->units, unit));
            out[unit] = lstm_unit(p, sums, (arena_int16 *)cells + start + unit);
        }
        slide(hidden + start, out, (size_t)p->units);
    }
}

struct svdf {
    int32_t batches, depth, units, rank, memory;
    int32_t wide; /* whether the state and the weights over time are int16 */
    const int8_t *features;
    const void *times;
    const int32_t *bias, *feature_sums; /* with the offsets of the state and of the input */
    struct rescale to_state, to_output;
    int32_t offset, state_zero, zero;
};

/* Push a feature into one filter's memory, and return the weighted sum of that memory. */
#define SVDF_FILTER(name, type, low, high)                                                     \
    HELPER uint32_t name(const struct svdf *p, type *held, const type *times, int32_t feature) \
    {                                                                                          \
        const int32_t last = p->memory - 1;                                                    \
        const type newest = (type)(clamp(feature, low, high) + p->state_zero);                 \
        uint32_t sum = (uint32_t)(times[last] * newest);                                       \
        for (int i = 0; i < last; i++) {                                                       \
            held[i] = held[i + 1];                                                             \
            sum += (uint32_t)(times[i] * held[i]);                                             \
        }                                                                                      \
        held[last] = newest;                                                                   \
        return sum;                                                                            \
    }
SVDF_FILTER(svdf_filter_int8, int8_t, INT8_MIN, INT8_MAX)
SVDF_FILTER(svdf_filter_int16, arena_int16, INT16_MIN, INT16_MAX)

KERNEL void svdf(const struct svdf *restrict p, const int8_t *in, int8_t *out, void *state, int row,
                 int rows)
{
    (void)row, (void)rows;
    for (int batch = 0, held = 0; batch < p->batches; batch++, in += p->depth)
        for (int unit = 0, filter = 0; unit < p->units; unit++) {
            uint32_t sum = (uint32_t)p->bias[unit];
            for (int i = 0; i < p->rank; i++, filter++, held += p->memory) {
                const int32_t raw = dot(in, p->features + filter * p->depth, p->depth);
                const int32_t feature = rescaled(raw + p->feature_sums[filter], p->to_state);
                const int at = filter * p->memory;
                sum += p->wide ? svdf_filter_int16(p, (arena_int16 *)state + held,
                                                   (const arena_int16 *)p->times + at, feature)
                               : svdf_filter_int8(p, (int8_t *)state + held,
                                                  (const int8_t *)p->times + at, feature);
            }
            const int32_t value = plus(rescaled((int32_t)sum, p->to_output), p->zero);
            *out++ = (int8_t)clamp(value, INT8_MIN, INT8_MAX);
        }
}
