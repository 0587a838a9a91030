#include <stddef.h>
#include <stdint.h>
#include <string.h>
#if defined(__ARM_FEATURE_MVE)
#include <arm_mve.h>
#endif

#if defined(__GNUC__)
/* One copy of each kernel serves all layers, and the stack holds one kernel's frame at a time. */
#if defined(__clang__)
#define KERNEL static __attribute__((noinline, unused))
#else
#define KERNEL static __attribute__((noinline, noclone, unused))
#endif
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

#if defined(__GNUC__) && defined(__ARM_FEATURE_SIMD32)
#define HAS_PAIRS
/* Four bytes as two pairs of int16, which Arm's DSP instructions multiply at once. */
struct pairs {
    int32_t even, odd;
};

HELPER struct pairs widened(const int8_t *bytes, int32_t offset)
{
    const uint32_t offsets = (uint16_t)offset * UINT32_C(0x10001);
    struct pairs pairs;
    uint32_t word;
    __builtin_memcpy(&word, bytes, 4);
    __asm__("sxtab16 %0, %1, %2" : "=r"(pairs.even) : "r"(offsets), "r"(word));
    __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(pairs.odd) : "r"(offsets), "r"(word));
    return pairs;
}

HELPER int32_t plus_dot(int32_t sum, struct pairs x, const int8_t *weights)
{
    const struct pairs w = widened(weights, 0);
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x.even), "r"(w.even));
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x.odd), "r"(w.odd));
    return sum;
}
#endif

HELPER int32_t dot(const int8_t *x, const int8_t *weights, int count)
{
    int32_t sum = 0;
#if defined(__ARM_FEATURE_MVE)
    for (; count >= 16; count -= 16, x += 16, weights += 16)
        sum = vmladavaq_s8(sum, vld1q_s8(x), vld1q_s8(weights));
    const mve_pred16_t rest = vctp8q((uint32_t)count);
    sum = vmladavaq_s8(sum, vldrbq_z_s8(x, rest), vldrbq_z_s8(weights, rest));
#else
    for (const int8_t *end = x + (count & ~3); x != end; x += 4, weights += 4) {
#if defined(HAS_PAIRS)
        sum = plus_dot(sum, widened(x, 0), weights);
#else
        sum += x[0] * weights[0];
        sum += x[1] * weights[1];
        sum += x[2] * weights[2];
        sum += x[3] * weights[3];
#endif
    }
    for (int i = 0; i < (count & 3); i++) sum += x[i] * weights[i];
#endif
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
#if defined(__GNUC__)
#if defined(__ARM_FEATURE_MVE)
    typedef int8_t __attribute__((vector_size(16), aligned(1), may_alias)) word;
#else
    typedef uint32_t __attribute__((aligned(1), may_alias)) word;
#endif
    const size_t block = 4 * sizeof(word);
    const int down = (uintptr_t)to < (uintptr_t)from;
    if (size >= block) {
        const size_t count = size / block, step = down ? block : 0 - block;
        size_t at = down ? 0 : size - block;
        for (size_t i = 0; i < count; i++, at += step) {
            const word *source = (const word *)(from + at);
            const word a = source[0], b = source[1], c = source[2], d = source[3];
            word *target = (word *)(to + at);
            target[0] = a, target[1] = b, target[2] = c, target[3] = d;
        }
        size %= block;
        if (down) to += at, from += at;
    }
    if (!size) return;
#endif
    memmove(to, from, size);
}

struct read_rows {
    int32_t row_size;
};

KERNEL void read_rows(const struct read_rows *p, void (*read_row)(void *, int, void *),
                      void *context, int8_t *out, int row, int rows)
{
    for (; rows; rows--, out += p->row_size) read_row(context, row++, out);
}
