/* TFLite Micro calls the C library here too, so only that gives its bits on every chip. */
#include <math.h>

struct float_softmax {
    int32_t depth;
};

KERNEL void float_log_softmax(const struct float_softmax *p, const void *from, void *to, int row,
                              int rows)
{
    const arena_float *in = from;
    arena_float *out = to;
    for (row = 0; row < rows; row++, in += p->depth, out += p->depth) {
        float greatest = in[0], sum = 0;
        for (int i = 0; i < p->depth; i++) greatest = in[i] > greatest ? in[i] : greatest;
        for (int i = 0; i < p->depth; i++) sum += expf(in[i] - greatest);
        sum = logf(sum);
        for (int i = 0; i < p->depth; i++) out[i] = in[i] - greatest - sum;
    }
}
