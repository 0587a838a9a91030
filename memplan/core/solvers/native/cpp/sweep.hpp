// Places buffers in time order, from both ends of each bank: best for long, narrow problems.
#pragma once

#include <optional>

#include "instance.hpp"

namespace memplan {

// Each buffer goes against a neighbour that outlives it, or against an end of the bank, so that
// the free bytes stay together. One that has no room overflows its last bank. The time grows with
// the number of buffers that are live at once; nothing is returned if the effort runs out.
std::optional<Plan> sweep(const Instance& instance, const Capacities& capacities,
                          std::uint64_t seed, Effort& effort);

}  // namespace memplan
