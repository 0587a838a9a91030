// One exact search for a plan within given capacities, from the instance to the plan.
//
// The search itself knows no rule that ties two buffers' banks. Where its plan breaks one, the
// choice of banks is split in two, and each half is searched in turn.
#pragma once

#include <optional>

#include "search.hpp"

namespace memplan {

struct Tactics {
  std::uint64_t seed = 0;
  double glue = 0;  // see make_chains
  unsigned pruning = kAllPruning;
  // Only the constructor reads these two.
  const Plan* guide = nullptr;  // places to try first
  const Plan* banks = nullptr;  // of two buffers whose banks are tied, one keeps its bank in this
};

// All of `buffers` in the sections [from, to), the pinned ones as obstacles.
Scope scope_of(const Instance& instance, const AddressSpace& space, const std::vector<int>& buffers,
               int from, int to);

class Attempt {
 public:
  Attempt(const Instance& instance, const AddressSpace& space, Scope scope, const Tactics& tactics,
          Effort& effort);
  Attempt(const Attempt&) = delete;

  // Goes on from where it stopped. `impossible` is a proof only if nothing was restricted.
  Verdict run(Effort& effort);
  bool restricted() const { return restricted_; }
  // After `fits`: moves the scope's buffers in `plan`.
  void write(Plan& plan) const { packing_.write(addresses_, plan); }

 private:
  Choices first_choices(const Plan* kept);
  void confine(Choices& choices, int buffer, BankMask banks) const;
  void begin(Effort& effort);
  Verdict search(Effort& effort);
  bool split();

  const Instance& instance_;
  AddressSpace space_;
  Scope scope_;
  unsigned pruning_;
  Random random_;
  std::vector<Chain> chains_;
  std::vector<Bytes> guide_;
  std::vector<Choices> open_;  // the last is being searched
  bool restricted_ = false;

  Packing packing_;
  std::optional<Search> search_;  // absent once stacking has failed and interlocking is left
  std::vector<Bytes> addresses_;
  Verdict verdict_ = Verdict::unknown;
};

}  // namespace memplan
