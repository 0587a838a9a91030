// Stands in for the runtime's header: it only remembers what it was made with.
#pragma once
#include <cstdint>

#include "tensorflow/lite/micro/memory_planner/micro_memory_planner.h"

namespace tflite {

struct MicroAllocator {
    uint8_t *arena;
    size_t size;
    MicroMemoryPlanner *planner;

    static MicroAllocator *Create(uint8_t *arena, size_t size, MicroMemoryPlanner *planner) {
        static MicroAllocator only;
        only = {arena, size, planner};
        return &only;
    }
};

}  // namespace tflite
