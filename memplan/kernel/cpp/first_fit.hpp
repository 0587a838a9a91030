// Places buffers one by one into the holes that the earlier ones left.
#pragma once

#include <optional>

#include "instance.hpp"

namespace memplan {

// Pinned buffers go first, then the others in `order`, each into the best bank that has room:
// at the lowest offset, or with `best_fit` into the tightest hole. Gives up, returning nothing,
// if a buffer fits nowhere or the effort is spent. Right after the pins, each buffer with an
// offset in `hints` gets that place, if it is legal and free.
std::optional<Plan> first_fit(const Instance& instance, const Capacities& capacities,
                              const std::vector<int>& order, bool best_fit, const Plan& hints,
                              Effort& effort);

// Two pinned buffers that share a byte, if there are any.
std::optional<std::pair<int, int>> colliding_pins(const Instance& instance);

}  // namespace memplan
