// Sets a generated planner up as the runtime does. It reads "size first last" for each buffer, and
// prints "bank offset" for each, and then the head. It exits 1 if the planner refuses.
#include <cstdio>

#include "model.h"

alignas(MODEL_ARENA_ALIGNMENT) static uint8_t fast[MODEL_BANK_fast_SIZE + 1];
alignas(MODEL_ARENA_ALIGNMENT) static uint8_t slow[MODEL_BANK_slow_SIZE];

int main(int arguments, char **) {
    model_planner own(fast + (arguments > 1), slow);  // an argument misaligns a bank
    tflite::MicroAllocator *allocator = own.CreateAllocator();
    if (allocator->arena != slow || allocator->size != sizeof slow) return 2;
    tflite::MicroMemoryPlanner &planner = *allocator->planner;
    planner.Init(slow, sizeof slow);
    for (int size, first, last; std::scanf("%d %d %d", &size, &first, &last) == 3;) {
        if (planner.AddBuffer(size, first, last) != kTfLiteOk) return 1;
    }
    for (int index = 0, offset; index < planner.GetBufferCount(); ++index) {
        if (planner.GetOffsetForBuffer(index, &offset) != kTfLiteOk) return 1;
        const uintptr_t address = reinterpret_cast<uintptr_t>(slow) + offset;
        const uintptr_t in_fast = address - reinterpret_cast<uintptr_t>(fast);
        if (in_fast < MODEL_BANK_fast_SIZE) std::printf("0 %d\n", static_cast<int>(in_fast));
        else std::printf("1 %d\n", offset);
    }
    std::printf("%d\n", static_cast<int>(planner.GetMaximumMemorySize()));
}
