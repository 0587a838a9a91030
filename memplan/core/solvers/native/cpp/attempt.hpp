// One exact search for a plan within given capacities, from the instance to the plan.
#pragma once

#include <optional>

#include "search.hpp"

namespace memplan {

struct Tactics {
  std::uint64_t seed = 0;
  double glue = 0;  // see make_chains
  unsigned pruning = kAllPruning;
  const Plan* guide = nullptr;  // places to try first; read by the constructor only
};

// The buffers to place, around those that stay, in the sections [from, to).
struct Scope {
  std::vector<int> moving;
  std::vector<Obstacle> obstacles;
  int from, to;
};

// All of `buffers` in the sections [from, to), the pinned ones as obstacles.
Scope scope_of(const Instance& instance, const AddressSpace& space, const std::vector<int>& buffers,
               int from, int to);

class Attempt {
 public:
  Attempt(const Instance& instance, const AddressSpace& space, Scope scope, const Tactics& tactics,
          Effort& effort);
  Attempt(const Attempt&) = delete;

  // Goes on from where it stopped. `impossible` is a proof only if nothing was glued.
  Verdict run(Effort& effort);
  bool glued() const { return glued_; }
  // After `fits`: moves the scope's buffers in `plan`.
  void write(Plan& plan) const { packing_.write(addresses_, space_, plan); }

 private:
  AddressSpace space_;
  Packing packing_;
  bool glued_ = false;
  std::optional<Search> search_;  // absent once stacking has failed and interlocking is left
  std::vector<Bytes> addresses_;
  Verdict verdict_ = Verdict::unknown;
};

}  // namespace memplan
