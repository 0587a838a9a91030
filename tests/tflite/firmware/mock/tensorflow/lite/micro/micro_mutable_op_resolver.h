// Stands in for the runtime's header: it prints each operator that is added, while it has room.
#pragma once
#include <cstdio>

#include "tensorflow/lite/micro/memory_planner/micro_memory_planner.h"

#define OPERATOR(name) \
    TfLiteStatus Add##name() { return Add(#name); }

namespace tflite {

template <unsigned kRoom>
class MicroMutableOpResolver {
  public:
    OPERATOR(Add)
    OPERATOR(AveragePool2D)
    OPERATOR(Concatenation)
    OPERATOR(Conv2D)
    OPERATOR(DepthwiseConv2D)
    OPERATOR(FullyConnected)
    OPERATOR(Gather)
    OPERATOR(HardSwish)
    OPERATOR(If)
    OPERATOR(Mean)
    OPERATOR(Mul)
    OPERATOR(Pad)
    OPERATOR(Reshape)
    OPERATOR(Slice)
    OPERATOR(Softmax)
    OPERATOR(StridedSlice)

  private:
    TfLiteStatus Add(const char *name) {
        return count_++ < kRoom && std::puts(name) >= 0 ? kTfLiteOk : kTfLiteError;
    }
    unsigned count_ = 0;
};

}  // namespace tflite
