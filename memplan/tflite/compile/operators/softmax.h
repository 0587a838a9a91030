/* A number in Qn is an int32 with n integer bits: it stands for its value over 2^(31 - n). */
struct softmax {
    int32_t depth, wide; /* whether the output is int16 */
    int32_t reach;       /* an input further below the greatest counts for nothing */
    const int32_t *exps; /* in Q0, by the distance below the greatest */
    struct rescale to_q5, from_q5;
};

HELPER int32_t doubled(int32_t x, int times)
{
    const int64_t wide = (int64_t)x * ((int64_t)1 << times);
    return wide > INT32_MAX ? INT32_MAX : wide < INT32_MIN ? INT32_MIN : (int32_t)wide;
}

/* How often a positive number can be doubled. */
HELPER int headroom(int32_t x)
{
    int bits = 0;
    while (bits < 30 && !(x >> (30 - bits))) bits++;
    return bits;
}

/* 1 / (1 + x) in Q0 for x in Q0, by three steps of Newton's method from 48/17 - 32/17 d. */
KERNEL int32_t one_over_one_plus(int32_t x)
{
    const int32_t half = (int32_t)(((int64_t)x + INT32_MAX + 1) / 2);
    int32_t estimate = 1515870810 + product(half, -1010580540);
    for (int i = 0; i < 3; i++)
        estimate += 4 * product(estimate, (1 << 29) - product(half, estimate));
    return doubled(estimate, 1);
}

/* Find the greatest input, and return the sum of the exponentials in Q12. */
HELPER int32_t sum_of_exps(const struct softmax *p, const int8_t *in, int32_t *greatest)
{
    uint32_t sum = 0;
    *greatest = INT8_MIN;
    for (int i = 0; i < p->depth; i++) *greatest = most(*greatest, in[i]);
    for (int i = 0; i < p->depth && sum <= INT32_MAX; i++)
        if (*greatest - in[i] <= p->reach) sum += (uint32_t)halved(p->exps[*greatest - in[i]], 12);
    return sum > INT32_MAX ? INT32_MAX : (int32_t)sum;
}

KERNEL void softmax(const struct softmax *p, const int8_t *in, void *out, int row, int rows)
{
    const int bits = p->wide ? 16 : 8;
    for (row = 0; row < rows; row++, in += p->depth) {
        int32_t greatest;
        const int32_t sum = sum_of_exps(p, in, &greatest);
        const int room = headroom(sum), shift = 42 - room - bits;
        const int32_t inverse = one_over_one_plus(((sum << room) - (1 << 30)) * 2);
        for (int i = 0; i < p->depth; i++) {
            const int below = greatest - in[i];
            int32_t share = 0;
            if (below <= p->reach && shift < 32)
                share = least(halved(product(inverse, p->exps[below]), shift), (1 << bits) - 1);
            if (p->wide) ((arena_int16 *)out)[row * p->depth + i] = (int16_t)(share + INT16_MIN);
            else ((int8_t *)out)[row * p->depth + i] = (int8_t)(share + INT8_MIN);
        }
    }
}

/* The natural logarithm in Q5 of x >= 1 in Q12: a multiple of ln(2) / 4 from the position of its
   first bit, and a rational function of the rest r, about the fourth root of 1/2. */
KERNEL int32_t logarithm(int32_t x)
{
    const int32_t root_half = 1518500250, centre = 1805811301, quarter = 1 << 23;
    const int room = headroom(x), other_room = headroom(product(x, root_half));
    const int32_t r = least(doubled(product(doubled(x, room), root_half), 1), doubled(x, other_room));
    const int32_t power = most(4 * (11 - room) + 1, 4 * (12 - other_room) - 1) * quarter;
    const int32_t mean = (int32_t)(((int64_t)r + centre + 1) / 2), q = 2 * (r - centre);
    const int32_t square = product(q, q);
    const int32_t numerator = product(q, r) + product(product(q, square), 117049297);
    const int32_t denominator_less_one =
        product(mean, 1057819769 + q + product(127690142, square)) + product(638450708, q);
    const int32_t rest = product(halved(numerator, 6), one_over_one_plus(denominator_less_one));
    return doubled(product(power, 1488522236) + rest, 1);
}

KERNEL void log_softmax(const struct softmax *p, const int8_t *in, int8_t *out, int row, int rows)
{
    for (row = 0; row < rows; row++, in += p->depth) {
        int32_t greatest;
        const int32_t log_sum = logarithm(sum_of_exps(p, in, &greatest));
        const int32_t limit = most(-p->reach - 1, rescaled(plus(log_sum, INT32_MIN), p->from_q5));
        for (int i = 0; i < p->depth; i++) {
            int32_t value = INT8_MIN;
            if (in[i] - greatest > limit)
                value = halved(plus(rescaled(in[i] - greatest, p->to_q5), -log_sum), 22) + INT8_MAX;
            *out++ = (int8_t)clamp(value, INT8_MIN, INT8_MAX);
        }
    }
}
