KERNEL void cmsis_elementwise_add_s8(const struct binary *p, const int8_t *a, const int8_t *b,
                                     int8_t *out, int row, int rows)
{
    (void)row;
    arm_elementwise_add_s8(a, b, p->a_offset, p->left.multiplier, p->left.shift, p->b_offset,
                           p->right.multiplier, p->right.shift, 20, out, p->zero, p->by.multiplier,
                           p->by.shift, p->min, p->max, rows * p->flat_row);
}

KERNEL void cmsis_elementwise_mul_s8(const struct binary *p, const int8_t *a, const int8_t *b,
                                     int8_t *out, int row, int rows)
{
    (void)row;
    arm_elementwise_mul_s8(a, b, p->a_offset, p->b_offset, out, p->zero, p->by.multiplier,
                           p->by.shift, p->min, p->max, rows * p->flat_row);
}
