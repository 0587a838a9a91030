/* Runs of bytes to copy, in five loops. The first loop is over the rows. */
struct copy {
    int32_t counts[5], from[5], to[5]; /* each loop's length, and its strides in bytes */
    int32_t run;
    int32_t first_row, start; /* the corner of the output that the copy starts at */
    int32_t fills, fill;      /* whether the rest of the output is set, and to what */
};

KERNEL void copy(const struct copy *p, const int8_t *in, int8_t *out, int row, int rows)
{
    const int first = most(row, p->first_row), run = p->run;
    const int height = least(row + rows, p->first_row + p->counts[0]) - first;
    if (p->fills) memset(out, p->fill, (size_t)(rows * p->to[0]));
    if (height <= 0) return;
    out += (first - row) * p->to[0] + p->start;
    if (p->from[0] == run && p->to[0] == run) {
        slide(out, in, (size_t)(height * run));
        return;
    }
    for (int y = 0; y < height; y++)
        for (int i = 0; i < p->counts[1]; i++)
            for (int j = 0; j < p->counts[2]; j++)
                for (int k = 0; k < p->counts[3]; k++) {
                    const int8_t *from =
                        in + y * p->from[0] + i * p->from[1] + j * p->from[2] + k * p->from[3];
                    int8_t *to = out + y * p->to[0] + i * p->to[1] + j * p->to[2] + k * p->to[3];
                    const int count = p->counts[4], from_step = p->from[4], to_step = p->to[4];
                    if (run == 1)
                        for (int n = 0; n < count; n++) to[n * to_step] = from[n * from_step];
                    else
                        for (int n = 0; n < count; n++)
                            slide(to + n * to_step, from + n * from_step, (size_t)run);
                }
}
