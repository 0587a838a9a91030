// Stands in for the runtime's header: the calls that it makes to a planner.
#pragma once
#include <cstddef>

enum TfLiteStatus { kTfLiteOk = 0, kTfLiteError = 1 };

namespace tflite {

struct MicroMemoryPlanner {
    virtual ~MicroMemoryPlanner() = default;
    virtual TfLiteStatus Init(unsigned char *memory, int bytes) = 0;
    virtual TfLiteStatus AddBuffer(int size, int first, int last) = 0;
    virtual TfLiteStatus AddBuffer(int size, int first, int last, int planned_offset) = 0;
    virtual TfLiteStatus GetOffsetForBuffer(int index, int *offset) = 0;
    virtual size_t GetMaximumMemorySize() = 0;
    virtual int GetBufferCount() = 0;
#ifndef OLD_RUNTIME
    virtual bool preserves_all_tensors() const = 0;
#endif
};

}  // namespace tflite
