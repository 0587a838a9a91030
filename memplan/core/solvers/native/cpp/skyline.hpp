// The near-linear method for large problems: fills valleys from the bottom, and learns from
// each pass which sections are short of room.
#pragma once

#include "occupancy.hpp"
#include "profile.hpp"
#include "span_index.hpp"

namespace memplan {

class Skyline {
 public:
  Skyline(const Instance& instance, std::uint64_t seed, Effort& effort);

  // A valley takes the buffer with the most (weight of its sections) x size^`size_power`.
  // A buffer that has no room in its last bank overflows it, so there is always a plan.
  // Only a stop cuts a pass short: the buffers that are left then go on top.
  Plan pass(const Capacities& capacities, double size_power, Effort& effort);
  // Makes the sections that overflowed in the last pass heavier, by about `rate`.
  void reweigh(double rate);
  void forget();
  const Instance& instance() const { return instance_; }

 private:
  using Key = SpanIndex::Key;
  struct Layer;

  std::vector<Key> priorities(double size_power, Effort& effort);
  void fill(Layer& layer, std::vector<Key> keys, Effort& effort);
  bool fill_valley(Layer& layer, int from, int to, Bytes level, Effort& effort);
  void stack_rest(Layer& layer, Effort& effort);
  void put(Layer& layer, int slot, Bytes offset);

  const Instance& instance_;
  SpanIndex index_;
  Random random_;
  std::vector<double> weights_;  // by section
  std::vector<Bytes> slack_;     // by section: its load's distance from the greatest
  std::vector<Bytes> excess_;    // by section: its overflow in the last pass
  Bytes worst_excess_ = 0;
};

}  // namespace memplan
