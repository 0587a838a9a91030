/* CMSIS-NN's wrappers choose a kernel, and so a size of scratch, by shape. These do not. */

/* What all its convolutions take, for the short image of one call. */
#define CMSIS_BAND(type, filter_n, filter_c)                                                   \
    const struct axis y = band(&p->y, row, rows);                                              \
    const cmsis_nn_context context = {scratch, 0};                                             \
    const cmsis_nn_per_channel_quant_params quant = {(int32_t *)p->sums.multipliers,           \
                                                     (int32_t *)p->sums.shifts};               \
    const cmsis_nn_dims from = {1, y.size, p->x.size, p->channels};                            \
    const cmsis_nn_dims filter = {filter_n, y.taps, p->x.taps, filter_c};                      \
    const cmsis_nn_dims to = {1, rows, p->x.outputs, p->sums.count};                           \
    type params = {.input_offset = p->offset,                                                  \
                   .output_offset = p->sums.zero,                                              \
                   .stride = {p->x.stride, y.stride},                                          \
                   .padding = {p->x.padding, y.padding},                                       \
                   .dilation = {p->x.dilation, y.dilation},                                    \
                   .activation = {p->sums.min, p->sums.max}}
/* Of the bias's shape, only the channels count. */
#define CMSIS_INPUTS &context, &params, &quant, &from, in, &filter, p->weights, &to, p->sums.bias

KERNEL void cmsis_convolve_s8(const struct convolution *p, const int8_t *in, int8_t *out,
                              void *scratch, int row, int rows)
{
    CMSIS_BAND(const cmsis_nn_conv_params, p->sums.count, p->channels);
    arm_convolve_s8(CMSIS_INPUTS, NULL, &to, out);
}

KERNEL void cmsis_convolve_1x1_s8(const struct convolution *p, const int8_t *in, int8_t *out,
                                  int row, int rows)
{
    void *const scratch = NULL;
    CMSIS_BAND(const cmsis_nn_conv_params, p->sums.count, p->channels);
    arm_convolve_1x1_s8(CMSIS_INPUTS, &to, out);
}

KERNEL void cmsis_convolve_1x1_s8_fast(const struct convolution *p, const int8_t *in, int8_t *out,
                                       int row, int rows)
{
    void *const scratch = NULL;
    CMSIS_BAND(const cmsis_nn_conv_params, p->sums.count, p->channels);
    arm_convolve_1x1_s8_fast(CMSIS_INPUTS, &to, out);
}

/* Where a filter is as wide as its image, the windows are overlapping rows of a matrix. */
KERNEL void cmsis_sequence(const struct convolution *p, const int8_t *in, int8_t *out, int row,
                           int rows)
{
    const int32_t line = p->x.size * p->channels, count = p->sums.count;
    (void)row;
    arm_nn_mat_mult_nt_t_s8(in, p->weights, p->sums.bias, out, p->sums.multipliers, p->sums.shifts,
                            rows, count, p->y.taps * line, p->offset, p->sums.zero, p->sums.min,
                            p->sums.max, count, p->y.stride * line);
}

KERNEL void cmsis_padded_sequence(const struct convolution *p, const int8_t *in, int8_t *out,
                                  void *scratch, int row, int rows)
{
    const int stop = row + rows, top = most(row * p->y.stride - p->y.padding, 0);
    for (; row < stop; row += rows, out += rows * p->sums.count) {
        const int origin = row * p->y.stride - p->y.padding;
        const int spare = p->y.size - p->y.taps - origin; /* the rows below the window */
        const int8_t *from = in + (most(origin, 0) - top) * p->x.size * p->channels;
        rows = stop - row;
        if (origin < 0) rows = least(rows, (p->y.stride - 1 - origin) / p->y.stride);
        else if (spare >= 0) rows = least(rows, spare / p->y.stride + 1);
        if (origin < 0 || spare < 0) cmsis_convolve_s8(p, from, out, scratch, row, rows);
        else cmsis_sequence(p, from, out, row, rows);
    }
}

KERNEL void cmsis_depthwise_conv_s8_opt(const struct convolution *p, const int8_t *in, int8_t *out,
                                        void *scratch, int row, int rows)
{
    CMSIS_BAND(cmsis_nn_dw_conv_params, 1, p->sums.count);
    params.ch_mult = 1;
    arm_depthwise_conv_s8_opt(CMSIS_INPUTS, &to, out);
}

KERNEL void cmsis_depthwise_conv_3x3_s8(const struct convolution *p, const int8_t *in, int8_t *out,
                                        int row, int rows)
{
    void *const scratch = NULL;
    CMSIS_BAND(cmsis_nn_dw_conv_params, 1, p->sums.count);
    params.ch_mult = 1;
    arm_depthwise_conv_3x3_s8(CMSIS_INPUTS, &to, out);
}

KERNEL void cmsis_depthwise_conv_s8(const struct convolution *p, const int8_t *in, int8_t *out,
                                    int row, int rows)
{
    void *const scratch = NULL;
    CMSIS_BAND(cmsis_nn_dw_conv_params, 1, p->sums.count);
    params.ch_mult = p->sums.count / p->channels;
    arm_depthwise_conv_s8(CMSIS_INPUTS, &to, out);
}

#if defined(ARM_MATH_MVEI)
/* CMSIS-NN first copies each window into scratch. This reads it in place, four channels a time. */
KERNEL void helium_pixel(const struct convolution *p, const struct patch *patch, int8_t *out)
{
    const struct sums sums = p->sums;
    const struct patch at = *patch;
    const int32_t offset = p->offset;
    for (int channel = 0; channel < sums.count; channel += 4) {
        int32x4_t sum = vldrwq_s32(sums.bias + channel);
        for (int i = 0; i < at.lines; i++) {
            const int8_t *x = at.in + i * at.in_line + channel;
            const int8_t *w = at.weights + i * at.weights_line + channel;
            for (int j = 0; j < at.taps; j++)
                sum += vaddq_n_s32(vldrbq_s32(x + j * at.in_tap), offset) *
                       vldrbq_s32(w + j * at.weights_tap);
        }
        sum = arm_requantize_mve_32x4(sum, vldrwq_s32(sums.multipliers + channel),
                                      vldrwq_s32(sums.shifts + channel));
        sum = vmaxq_s32(vaddq_n_s32(sum, sums.zero), vdupq_n_s32(sums.min));
        vstrbq_s32(out + channel, vminq_s32(sum, vdupq_n_s32(sums.max)));
    }
}
#else
#define helium_pixel depthwise_pixel
#endif

KERNEL void cmsis_helium_depthwise(const struct convolution *p, const int8_t *in, int8_t *out,
                                   int row, int rows)
{
    each_pixel(p, in, out, row, rows, p->sums.count, helium_pixel);
}

/* With no input offset, the sums that Helium's kernels read from the context are just the bias. */
#define CMSIS_DENSE                                                                            \
    const cmsis_nn_context context = {(void *)p->sums.bias, 0};                                \
    const cmsis_nn_fc_params params = {0, 0, p->sums.zero, {p->sums.min, p->sums.max}};        \
    const cmsis_nn_dims from = {rows, 1, 1, p->depth}, to = {rows, 1, 1, p->sums.count};       \
    const cmsis_nn_dims filter = {p->depth, 1, 1, p->sums.count};                              \
    (void)row

KERNEL void cmsis_fully_connected_s8(const struct dense *p, const int8_t *in, int8_t *out, int row,
                                     int rows)
{
    const cmsis_nn_per_tensor_quant_params quant = {*p->sums.multipliers, *p->sums.shifts};
    CMSIS_DENSE;
    arm_fully_connected_s8(CMSIS_INPUTS, &to, out);
}

KERNEL void cmsis_fully_connected_per_channel_s8(const struct dense *p, const int8_t *in,
                                                 int8_t *out, int row, int rows)
{
    const cmsis_nn_per_channel_quant_params quant = {(int32_t *)p->sums.multipliers,
                                                     (int32_t *)p->sums.shifts};
    CMSIS_DENSE;
    arm_fully_connected_per_channel_s8(CMSIS_INPUTS, &to, out);
}
