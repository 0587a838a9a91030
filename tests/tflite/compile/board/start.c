/* Starts a Cortex-M in QEMU. newlib's _start does the rest, and reaches files by semihosting. */
#include <stdlib.h>

extern char stack_top[];
void _start(void);

static void fault(void) { _Exit(99); }

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*reset)(void), (*interrupt)(void), (*hard_fault)(void);
} vectors = {stack_top, _start, fault, fault};
