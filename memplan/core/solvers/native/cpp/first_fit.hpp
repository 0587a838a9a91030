// Places buffers one by one into the holes that the earlier ones left.
#pragma once

#include <optional>

#include "occupancy.hpp"

namespace memplan {

struct Fit {
  bool tightest = false;        // into the tightest hole, not the lowest
  bool skip_last_bank = false;  // leaves the offsets in it at 0, for another method to find
};

// Pinned buffers go first, then the others in `order`, each into the best bank that has room.
// Gives up, returning nothing, if a buffer fits nowhere or the effort is spent. Right after the
// pins, each buffer with an offset in `hints` gets that place, if it is legal and free.
std::optional<Plan> first_fit(const Instance& instance, const Capacities& capacities,
                              const std::vector<int>& order, Fit fit, const Plan& hints,
                              Effort& effort);

// The lowest offset in a bank, from a given one on, that is free and keeps the buffer's rules;
// above `last` if there is none. `taken` must have its focus on the buffer.
Bytes lowest_free(const Instance& instance, Occupancy& taken, int buffer, Location from, Bytes last,
                  const Locations& others, Effort& effort);

bool keeps_rules(const Instance& instance, const Plan& plan);

// Two of these buffers that share a byte in the plan, if there are any.
std::optional<std::pair<int, int>> collision(const Instance& instance, const Plan& plan,
                                             const std::vector<int>& buffers);

// Two pinned buffers that share a byte, if there are any.
std::optional<std::pair<int, int>> colliding_pins(const Instance& instance);

}  // namespace memplan
