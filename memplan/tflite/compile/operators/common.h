#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
/* One copy of each kernel serves all layers, and the stack holds one kernel's frame at a time. */
#define KERNEL static __attribute__((noinline, unused))
#define HELPER static inline __attribute__((always_inline, unused))
/* The same bytes of the arena hold values of several types in turn. */
#define MAY_ALIAS __attribute__((may_alias))
#else
#define KERNEL static
#define HELPER static inline
#define MAY_ALIAS
#endif

typedef int16_t MAY_ALIAS arena_int16;
typedef int32_t MAY_ALIAS arena_int32;
typedef float MAY_ALIAS arena_float;

/* A real factor: multiplier / 2^31 * 2^shift. */
struct rescale {
    int32_t multiplier, shift;
};

HELPER int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
HELPER int32_t most(int32_t a, int32_t b) { return a > b ? a : b; }
HELPER int32_t clamp(int32_t x, int32_t low, int32_t high) { return least(most(x, low), high); }

/* A sum that wraps around, as it does on the chip. */
HELPER int32_t plus(int32_t a, int32_t b) { return (int32_t)((uint32_t)a + (uint32_t)b); }

/* a * b / 2^31, with halves rounded up. */
HELPER int32_t product(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b + (INT32_C(1) << 30)) >> 31);
}

/* x / 2^times, with halves rounded away from zero. */
HELPER int32_t halved(int32_t x, int times)
{
    const uint32_t mask = (UINT32_C(1) << times) - 1;
    return (x >> times) + (((uint32_t)x & mask) > (mask >> 1) + (x < 0));
}

HELPER int32_t scaled(int32_t x, int32_t multiplier, int32_t shift)
{
    if (shift > 0) return product((int32_t)((uint32_t)x << shift), multiplier);
    return halved(product(x, multiplier), -shift);
}

HELPER int32_t rescaled(int32_t x, struct rescale by) { return scaled(x, by.multiplier, by.shift); }

/* The sum of (x[i] + offset) * weights[i]. */
HELPER int32_t dot(const int8_t *x, int32_t offset, const int8_t *weights, int count)
{
    int32_t sum = 0;
    for (const int8_t *end = x + count; x != end;) sum += (*x++ + offset) * *weights++;
    return sum;
}

/* How a filter moves along one axis of an image. */
struct axis {
    int32_t size, outputs, taps, stride, dilation, padding;
};

/* The taps that fall inside the image for one output, and where tap 0 falls. */
struct taps {
    int32_t origin, first, stop;
};

HELPER struct taps taps_at(const struct axis *axis, int output)
{
    const int32_t origin = output * axis->stride - axis->padding, step = axis->dilation;
    struct taps taps = {origin, 0, axis->taps};
    if (origin < 0) taps.first = (step - 1 - origin) / step;
    if (origin + (taps.stop - 1) * step >= axis->size)
        taps.stop = (axis->size - origin + step - 1) / step;
    return taps;
}

/* The vertical axis of the short image that a call is given, with the padding that is left. */
HELPER struct axis band(const struct axis *whole, int row, int rows)
{
    struct axis axis = *whole;
    const int32_t origin = row * axis.stride - axis.padding, top = most(origin, 0);
    const int32_t reach = (rows - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
    axis.size = least(origin + reach, axis.size) - top;
    axis.outputs = rows;
    axis.padding = top - origin;
    return axis;
}

/* Like memmove, which small C libraries do a byte at a time. */
KERNEL void slide(int8_t *to, const int8_t *from, size_t size)
{
    typedef struct {
        int8_t bytes[16];
    } MAY_ALIAS block;
    size_t blocks = size / sizeof(block), rest = size % sizeof(block);
    if ((uintptr_t)to < (uintptr_t)from) {
        for (; blocks; blocks--, to += sizeof(block), from += sizeof(block)) {
            const block held = *(const block *)from;
            *(block *)to = held;
        }
    } else {
        for (; blocks; blocks--) {
            size -= sizeof(block);
            const block held = *(const block *)(from + size);
            *(block *)(to + size) = held;
        }
    }
    if (rest) memmove(to, from, rest);
}

struct read_rows {
    int32_t row_size;
};

KERNEL void read_rows(const struct read_rows *p, void (*read_row)(void *, int, void *),
                      void *context, int8_t *out, int row, int rows)
{
    for (; rows; rows--, out += p->row_size) read_row(context, row++, out);
}
