#define CMSIS_POOL(function, scratch)                                                          \
    const struct axis y = band(&p->y, row, rows);                                              \
    const cmsis_nn_context context = {scratch, 0};                                             \
    const cmsis_nn_pool_params params = {                                                      \
        {p->x.stride, y.stride}, {p->x.padding, y.padding}, {p->min, p->max}};                 \
    const cmsis_nn_dims from = {1, y.size, p->x.size, p->channels};                            \
    const cmsis_nn_dims filter = {1, y.taps, p->x.taps, 1};                                    \
    const cmsis_nn_dims to = {1, rows, p->x.outputs, p->channels};                             \
    function(&context, &params, &from, in, &filter, &to, out)

KERNEL void cmsis_max_pool_s8(const struct pool *p, const int8_t *in, int8_t *out, int row, int rows)
{
    CMSIS_POOL(arm_max_pool_s8, NULL);
}

KERNEL void cmsis_avgpool_s8(const struct pool *p, const int8_t *in, int8_t *out, int row, int rows)
{
    CMSIS_POOL(arm_avgpool_s8, NULL);
}

KERNEL void cmsis_avgpool_s8_dsp(const struct pool *p, const int8_t *in, int8_t *out, void *scratch,
                                 int row, int rows)
{
    CMSIS_POOL(arm_avgpool_s8, scratch);
}
