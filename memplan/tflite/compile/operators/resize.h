struct resize {
    const int32_t *ys, *xs; /* where each row and column lies in the input, in 1024ths of a pixel */
    int32_t channels, width, new_width;
};

KERNEL void resize_nearest(const struct resize *p, const int8_t *in, int8_t *out, int row, int rows)
{
    for (int y = row; y < row + rows; y++) {
        const int line = (p->ys[y] / 1024 - p->ys[row] / 1024) * p->width;
        for (int x = 0; x < p->new_width; x++, out += p->channels)
            slide(out, in + (line + p->xs[x] / 1024) * p->channels, (size_t)p->channels);
    }
}

KERNEL void resize_bilinear(const struct resize *p, const int8_t *in, int8_t *out, int row, int rows)
{
    const int channels = p->channels, line = p->width * channels;
    for (int y = row; y < row + rows; y++) {
        const int32_t down = p->ys[y] % 1024;
        const int8_t *upper = in + (p->ys[y] / 1024 - p->ys[row] / 1024) * line;
        const int8_t *lower = down ? upper + line : upper;
        for (int x = 0; x < p->new_width; x++) {
            const int32_t across = p->xs[x] % 1024;
            const int left = p->xs[x] / 1024 * channels, next = across ? channels : 0;
            for (int i = left; i < left + channels; i++) {
                const int32_t top = upper[i] * (1024 - across) + upper[i + next] * across;
                const int32_t bottom = lower[i] * (1024 - across) + lower[i + next] * across;
                *out++ = (int8_t)halved(top * (1024 - down) + bottom * down, 20);
            }
        }
    }
}
