struct binary {
    enum { BINARY_ADD, BINARY_SUB, BINARY_MUL, BINARY_PRELU, BINARY_MAXIMUM, BINARY_MINIMUM } kind;
    int32_t counts[4], a_steps[4], b_steps[4]; /* four loops, of which the first is over the rows */
    int32_t flat_row;                          /* the size of a row, if nothing is broadcast */
    int32_t a_offset, b_offset;
    struct rescale left, right, by;
    int32_t zero, min, max;
};

KERNEL void binary_line(const struct binary *restrict p, const int8_t *a, int a_step,
                        const int8_t *b, int b_step, int8_t *restrict out, int count)
{
    const int32_t sign = p->kind == BINARY_SUB ? -1 : 1;
    switch (p->kind) {
    case BINARY_ADD:
    case BINARY_SUB:
        for (int i = 0; i < count; i++) {
            const int32_t x = rescaled((a[i * a_step] + p->a_offset) * (1 << 20), p->left);
            const int32_t y = rescaled((b[i * b_step] + p->b_offset) * (1 << 20), p->right);
            out[i] = (int8_t)clamp(plus(rescaled(x + sign * y, p->by), p->zero), p->min, p->max);
        }
        break;
    case BINARY_MUL:
    case BINARY_PRELU:
        for (int i = 0; i < count; i++) {
            const int32_t x = a[i * a_step] + p->a_offset;
            const int32_t y = p->kind == BINARY_PRELU && x >= 0
                                  ? rescaled(x, p->left)
                                  : rescaled(x * (b[i * b_step] + p->b_offset), p->by);
            out[i] = (int8_t)clamp(plus(y, p->zero), p->min, p->max);
        }
        break;
    case BINARY_MAXIMUM:
        for (int i = 0; i < count; i++) out[i] = (int8_t)most(a[i * a_step], b[i * b_step]);
        break;
    case BINARY_MINIMUM:
        for (int i = 0; i < count; i++) out[i] = (int8_t)least(a[i * a_step], b[i * b_step]);
        break;
    }
}

KERNEL void binary(const struct binary *p, const int8_t *a, const int8_t *b, int8_t *out, int row,
                   int rows)
{
    const int32_t *s = p->a_steps, *t = p->b_steps;
    if (p->flat_row) {
        binary_line(p, a, 1, b, 1, out, rows * p->flat_row);
        return;
    }
    for (row = 0; row < rows; row++)
        for (int i = 0; i < p->counts[1]; i++)
            for (int j = 0; j < p->counts[2]; j++, out += p->counts[3])
                binary_line(p, a + row * s[0] + i * s[1] + j * s[2], s[3],
                            b + row * t[0] + i * t[1] + j * t[2], t[3], out, p->counts[3]);
}
