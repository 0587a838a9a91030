/* How the sum for each output channel becomes an int8. */
struct sums {
    int32_t count;
    const int32_t *bias, *multipliers, *shifts;
    int32_t shared; /* whether one multiplier and one shift serve all channels */
    int32_t zero, min, max;
};

HELPER int8_t requantised(const struct sums *p, int32_t sum, int channel)
{
    const int which = p->shared ? 0 : channel;
    sum = scaled(plus(sum, p->bias[channel]), p->multipliers[which], p->shifts[which]);
    return (int8_t)clamp(plus(sum, p->zero), p->min, p->max);
}

struct convolution {
    struct axis y, x;
    int32_t channels, groups, offset;
    const int8_t *weights;
    struct sums sums;
};

KERNEL void convolve(const struct convolution *p, const int8_t *in, int8_t *out, int row, int rows)
{
    const struct axis down = band(&p->y, row, rows);
    const int depth = p->channels / p->groups, in_group = p->sums.count / p->groups;
    for (int y = 0; y < rows; y++) {
        const struct taps v = taps_at(&down, y);
        for (int x = 0; x < p->x.outputs; x++) {
            const struct taps h = taps_at(&p->x, x);
            /* Taps that lie side by side in the image make one longer product. */
            const int joined = p->groups == 1 && p->x.dilation == 1 ? h.stop - h.first : 1;
            for (int channel = 0; channel < p->sums.count; channel++) {
                const int8_t *image = in + channel / in_group * depth;
                const int8_t *filter = p->weights + channel * down.taps * p->x.taps * depth;
                int32_t sum = 0;
                for (int i = v.first; i < v.stop; i++) {
                    const int line = (v.origin + i * down.dilation) * p->x.size + h.origin;
                    for (int j = h.first; j < h.stop; j += joined)
                        sum += dot(image + (line + j * p->x.dilation) * p->channels, p->offset,
                                   filter + (i * p->x.taps + j) * depth, joined * depth);
                }
                *out++ = requantised(&p->sums, sum, channel);
            }
        }
    }
}

/* One pixel of a depthwise convolution, from the first tap that lies inside the image. */
KERNEL void depthwise_pixel(const struct convolution *p, const int8_t *in, const int8_t *weights,
                            int8_t *out, int height, int width)
{
    const int count = p->sums.count, multiplier = count / p->channels;
    const int across = p->x.dilation * p->channels, down = p->y.dilation * p->x.size * p->channels;
    const int32_t offset = p->offset;
    int channel = 0;
    for (; multiplier == 1 && channel + 4 <= count; channel += 4) {
        int32_t a = 0, b = 0, c = 0, d = 0;
        for (int i = 0; i < height; i++) {
            const int8_t *x = in + i * down + channel;
            const int8_t *w = weights + i * p->x.taps * count + channel;
            for (int j = width;; x += across, w += count) {
                a += (x[0] + offset) * w[0];
                b += (x[1] + offset) * w[1];
                c += (x[2] + offset) * w[2];
                d += (x[3] + offset) * w[3];
                if (!--j) break;
            }
        }
        out[channel] = requantised(&p->sums, a, channel);
        out[channel + 1] = requantised(&p->sums, b, channel + 1);
        out[channel + 2] = requantised(&p->sums, c, channel + 2);
        out[channel + 3] = requantised(&p->sums, d, channel + 3);
    }
    for (; channel < count; channel++) {
        const int8_t *x = in + channel / multiplier, *w = weights + channel;
        int32_t sum = 0;
        for (int i = 0; i < height; i++)
            for (int j = 0; j < width; j++)
                sum += (x[i * down + j * across] + offset) * w[(i * p->x.taps + j) * count];
        out[channel] = requantised(&p->sums, sum, channel);
    }
}

KERNEL void depthwise(const struct convolution *p, const int8_t *in, int8_t *out, int row, int rows)
{
    const struct axis down = band(&p->y, row, rows);
    for (int y = 0; y < rows; y++) {
        const struct taps v = taps_at(&down, y);
        const int top = v.origin + v.first * down.dilation;
        for (int x = 0; x < p->x.outputs; x++, out += p->sums.count) {
            const struct taps h = taps_at(&p->x, x);
            const int left = h.origin + h.first * p->x.dilation;
            if (v.first < v.stop && h.first < h.stop)
                depthwise_pixel(p, in + (top * p->x.size + left) * p->channels,
                                p->weights + (v.first * p->x.taps + h.first) * p->sums.count, out,
                                v.stop - v.first, h.stop - h.first);
            else /* a dilated filter can miss the image */
                depthwise_pixel(p, in, p->weights, out, 0, 0);
        }
    }
}

/* The input's offset is in the bias. */
struct dense {
    int32_t depth, part;
    const int8_t *weights;
    struct sums sums;
};

KERNEL void dense(const struct dense *p, const int8_t *in, int8_t *out, int row, int rows)
{
    for (row = 0; row < rows; row++, in += p->depth)
        for (int i = 0; i < p->sums.count; i++)
            *out++ = requantised(&p->sums, dot(in, 0, p->weights + i * p->depth, p->depth), i);
}

/* Here a row is a part of the one input vector. */
KERNEL void dense_in_parts(const struct dense *p, const int8_t *in, int8_t *out, void *scratch,
                           int row, int rows)
{
    arena_int32 *sums = scratch;
    const int start = row * p->part, length = rows * p->part;
    for (int i = 0; i < p->sums.count; i++) {
        sums[i] = (row ? sums[i] : 0) + dot(in, 0, p->weights + i * p->depth + start, length);
        if (start + length == p->depth) out[i] = requantised(&p->sums, sums[i], i);
    }
}
