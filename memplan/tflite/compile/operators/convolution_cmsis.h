/* CMSIS-NN's wrappers choose a kernel, and so a size of scratch, by shape. These do not. */

/* What its convolutions take, for the short image of one call. */
struct cmsis_band {
    cmsis_nn_context context;
    cmsis_nn_per_channel_quant_params quant;
    cmsis_nn_dims from, filter, to;
    union {
        cmsis_nn_conv_params dense;
        cmsis_nn_dw_conv_params depthwise;
    } params;
};

/* A function of its own, so that its locals leave the stack before CMSIS-NN's come. */
KERNEL void cmsis_fill(struct cmsis_band *b, const struct convolution *p, void *scratch, int row,
                       int rows)
{
    const struct axis y = band(&p->y, row, rows), x = p->x;
    const int32_t count = p->sums.count;
    const cmsis_nn_tile stride = {x.stride, y.stride}, padding = {x.padding, y.padding};
    const cmsis_nn_tile dilation = {x.dilation, y.dilation};
    const cmsis_nn_activation limits = {p->sums.min, p->sums.max};
    b->context = (cmsis_nn_context){scratch, 0};
    b->quant.multiplier = (int32_t *)p->sums.multipliers;
    b->quant.shift = (int32_t *)p->sums.shifts;
    b->from = (cmsis_nn_dims){1, y.size, x.size, p->channels};
    b->to = (cmsis_nn_dims){1, rows, x.outputs, count};
    if (p->groups) {
        b->filter = (cmsis_nn_dims){count, y.taps, x.taps, p->channels};
        b->params.dense =
            (cmsis_nn_conv_params){p->offset, p->sums.zero, stride, padding, dilation, limits};
    } else {
        b->filter = (cmsis_nn_dims){1, y.taps, x.taps, count};
        b->params.depthwise = (cmsis_nn_dw_conv_params){
            p->offset, p->sums.zero, count / p->channels, stride, padding, dilation, limits};
    }
}

/* Of the bias's shape, only the channels count. */
#define CMSIS_INPUTS(kind) \
    &b.context, &b.params.kind, &b.quant, &b.from, in, &b.filter, p->weights, &b.to, p->sums.bias

KERNEL void cmsis_convolve_s8(const struct convolution *p, const int8_t *in, int8_t *out,
                              void *scratch, int row, int rows)
{
    struct cmsis_band b;
    cmsis_fill(&b, p, scratch, row, rows);
    arm_convolve_s8(CMSIS_INPUTS(dense), NULL, &b.to, out);
}

KERNEL void cmsis_convolve_1x1_s8(const struct convolution *p, const int8_t *in, int8_t *out,
                                  int row, int rows)
{
    struct cmsis_band b;
    cmsis_fill(&b, p, NULL, row, rows);
    arm_convolve_1x1_s8(CMSIS_INPUTS(dense), &b.to, out);
}

KERNEL void cmsis_convolve_1x1_s8_fast(const struct convolution *p, const int8_t *in, int8_t *out,
                                       int row, int rows)
{
    struct cmsis_band b;
    cmsis_fill(&b, p, NULL, row, rows);
    arm_convolve_1x1_s8_fast(CMSIS_INPUTS(dense), &b.to, out);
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
    struct cmsis_band b;
    cmsis_fill(&b, p, scratch, row, rows);
    arm_depthwise_conv_s8_opt(CMSIS_INPUTS(depthwise), &b.to, out);
}

KERNEL void cmsis_depthwise_conv_3x3_s8(const struct convolution *p, const int8_t *in, int8_t *out,
                                        int row, int rows)
{
    struct cmsis_band b;
    cmsis_fill(&b, p, NULL, row, rows);
    arm_depthwise_conv_3x3_s8(CMSIS_INPUTS(depthwise), &b.to, out);
}

KERNEL void cmsis_depthwise_conv_s8(const struct convolution *p, const int8_t *in, int8_t *out,
                                    int row, int rows)
{
    struct cmsis_band b;
    cmsis_fill(&b, p, NULL, row, rows);
    arm_depthwise_conv_s8(CMSIS_INPUTS(depthwise), &b.to, out);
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
#define CMSIS_DENSE(function)                                                                  \
    const cmsis_nn_context context = {(void *)p->sums.bias, 0};                                \
    const cmsis_nn_fc_params params = {0, 0, p->sums.zero, {p->sums.min, p->sums.max}};        \
    const cmsis_nn_dims from = {rows, 1, 1, p->depth}, to = {rows, 1, 1, p->sums.count};       \
    const cmsis_nn_dims filter = {p->depth, 1, 1, p->sums.count};                              \
    (void)row;                                                                                 \
    function(&context, &params, &quant, &from, in, &filter, p->weights, &to, p->sums.bias, &to, out)

KERNEL void cmsis_fully_connected_s8(const struct dense *p, const int8_t *in, int8_t *out, int row,
                                     int rows)
{
    const cmsis_nn_per_tensor_quant_params quant = {*p->sums.multipliers, *p->sums.shifts};
    CMSIS_DENSE(arm_fully_connected_s8);
}

KERNEL void cmsis_fully_connected_per_channel_s8(const struct dense *p, const int8_t *in,
                                                 int8_t *out, int row, int rows)
{
    const cmsis_nn_per_channel_quant_params quant = {(int32_t *)p->sums.multipliers,
                                                     (int32_t *)p->sums.shifts};
    CMSIS_DENSE(arm_fully_connected_per_channel_s8);
}
