/* Runs a plan as firmware would: fills each buffer at its first step and checks it at its last.
 * Valid as C11 and as C++17. Exits 1 if a buffer was overwritten or is out of place. */
#include "plan.h"
#include "plan.h" /* twice, to try its guard */

#include <stdio.h>
#include <stdlib.h>

static uint32_t *memory[MEMPLAN_BANK_COUNT]; /* a word for each byte, so no two patterns agree */
static int faults;

static void visit(uint32_t row, uint64_t start, uint64_t size, int checking) {
    const memplan_buffer *buffer = &memplan_buffers[row];
    uint32_t *words = memory[buffer->bank] + buffer->offset + start;
    for (uint64_t at = 0; at < size; at++) {
        if (!checking) {
            words[at] = buffer->storage + 1;
        } else if (words[at] != buffer->storage + 1) {
            fprintf(stderr, "overwritten: %s\n", buffer->id);
            faults++;
            return;
        }
    }
}

static void run_step(int64_t step, int checking) {
#ifdef MEMPLAN_PIECE_COUNT
    for (int row = 0; row < MEMPLAN_PIECE_COUNT; row++) {
        const memplan_piece *each = &memplan_pieces[row];
        if (each->first <= each->last && step == (checking ? each->last : each->first))
            visit(each->buffer, each->offset, each->size, checking);
    }
#else
    for (int row = 0; row < MEMPLAN_BUFFER_COUNT; row++) {
        const memplan_buffer *each = &memplan_buffers[row];
        if (each->first <= each->last && step == (checking ? each->last : each->first))
            visit((uint32_t)row, 0, each->size, checking);
    }
#endif
}

static void print_id(const char *kind, const char *id) {
    printf("%s ", kind);
    while (*id) printf("%02x", (unsigned char)*id++);
    printf("\n");
}

int main(void) {
    int64_t end = 0;
    for (const memplan_buffer *each = memplan_buffers; each->id; each++) {
        if (each->offset + each->size > memplan_banks[each->bank].size) return 1;
        if (each->last > end) end = each->last;
        print_id("buffer", each->id);
    }
#ifdef MEMPLAN_STEP_COUNT
    for (int step = 0; step < MEMPLAN_STEP_COUNT; step++) print_id("step", memplan_steps[step]);
#endif
    for (int bank = 0; bank < MEMPLAN_BANK_COUNT; bank++)
        memory[bank] = (uint32_t *)calloc(memplan_banks[bank].size + 1, sizeof(uint32_t));
    for (int64_t step = 0; step <= end; step++) {
        run_step(step, 0);
        run_step(step, 1);
    }
    return faults != 0;
}
