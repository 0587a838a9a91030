HELPER void cmsis_gate(const struct gate *gate, const int8_t *in, int depth, void *out, int units)
{
    arm_nn_vec_mat_mul_result_acc_s8_s16(in, gate->weights, gate->bias, out, gate->by.multiplier,
                                         gate->by.shift, depth, units, 1, 1);
}

/* A gate's two products stay apart, as each saturates before they are added. */
KERNEL void cmsis_lstm(const struct lstm *restrict p, const int8_t *in, int8_t *out,
                       int8_t *hidden, void *cells, void *scratch, int row, int rows)
{
    const int units = p->units;
    arena_int16 *from_input = scratch, *from_hidden = from_input + 4 * units;
    for (; rows; rows--, row++, in += p->depth, out += units) {
        const int start = row / p->rows_in_turn % p->batches * units;
        memset(scratch, 0, 8 * (size_t)units * sizeof(int16_t));
        for (int i = 0; i < 4; i++) {
            cmsis_gate(&p->from_input[i], in, p->depth, from_input + i * units, units);
            cmsis_gate(&p->from_hidden[i], hidden + start, units, from_hidden + i * units, units);
        }
        for (int unit = 0; unit < units; unit++) {
            const arena_int16 *x = from_input + unit, *h = from_hidden + unit;
            const int32_t sums[4] = {
                to_int16(x[0] + h[0]), to_int16(x[units] + h[units]),
                to_int16(x[2 * units] + h[2 * units]), to_int16(x[3 * units] + h[3 * units])};
            out[unit] = lstm_unit(p, sums, (arena_int16 *)cells + start + unit);
        }
        slide(hidden + start, out, (size_t)units);
    }
}

KERNEL void cmsis_svdf_int16(const struct svdf *p, const int8_t *in, int8_t *out, void *state,
                             void *scratch, int row, int rows)
{
    const int32_t filters = p->units * p->rank;
    const cmsis_nn_context by_filter = {scratch, 0};
    const cmsis_nn_context by_unit = {(int32_t *)scratch + p->batches * filters, 0};
    const cmsis_nn_svdf_params params = {
        p->rank, -p->offset, p->zero, {INT16_MIN, INT16_MAX}, {INT8_MIN, INT8_MAX}};
    const cmsis_nn_per_tensor_quant_params to_state = {p->to_state.multiplier, p->to_state.shift};
    const cmsis_nn_per_tensor_quant_params to_out = {p->to_output.multiplier, p->to_output.shift};
    const cmsis_nn_dims from = {p->batches, p->depth, 1, 1}, to = {p->batches, p->units, 1, 1};
    const cmsis_nn_dims features = {filters, p->depth, 1, 1}, times = {filters, p->memory, 1, 1};
    const cmsis_nn_dims held = {p->batches, filters * p->memory, 1, 1}, bias = {p->units, 1, 1, 1};
    (void)row, (void)rows;
    arm_svdf_state_s16_s8(&by_filter, &by_unit, &params, &to_state, &to_out, &from, in, &held, state,
                          &features, p->features, &times, p->times, &bias, p->bias, &to, out);
}

/* CMSIS-NN's own SVDF ignores the state's zero point, so it only makes the features here. */
KERNEL void cmsis_svdf_int8(const struct svdf *restrict p, const int8_t *in, int8_t *out,
                            int8_t *state, int8_t *scratch, int row, int rows)
{
    const int filters = p->units * p->rank, memory = p->memory;
    (void)row, (void)rows;
    slide(state, state + 1, (size_t)(p->batches * filters * memory - 1));
    for (int batch = 0; batch < p->batches; batch++, in += p->depth) {
        const int8_t *feature = scratch, *times = p->times;
        arm_nn_vec_mat_mult_t_s8(in, p->features, p->feature_sums, p->feature_sums, scratch, 0, 0,
                                 p->to_state.multiplier, p->to_state.shift, p->depth, filters,
                                 INT8_MIN, INT8_MAX, 1, 0);
        for (int unit = 0; unit < p->units; unit++) {
            int32_t sum = p->bias[unit];
            for (int i = 0; i < p->rank; i++, state += memory, times += memory) {
                state[memory - 1] = (int8_t)(*feature++ + p->state_zero);
                sum = plus(sum, dot(state, times, memory));
            }
            *out++ = (int8_t)clamp(plus(rescaled(sum, p->to_output), p->zero), INT8_MIN, INT8_MAX);
        }
    }
}
