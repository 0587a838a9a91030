// The exact search for a whole plan within given capacities, one component at a time.
#pragma once

#include "attempt.hpp"

namespace memplan {

class Fitting {
 public:
  // A descent of the search takes quadratic time, so larger components are left alone.
  static constexpr int kMostBuffers = 3000;

  // Components that fit as they lie in `start` stay there. With `guided`, the others try their
  // places in it first.
  Fitting(const Instance& instance, Capacities capacities, Plan start, Tactics tactics,
          bool guided);

  // Goes on from where it stopped.
  Verdict run(Effort& effort);
  // No more running will change the verdict `unknown`.
  bool exhausted() const { return exhausted_; }
  // Valid at any time, if capacities are left aside.
  const Plan& plan() const { return plan_; }

 private:
  Verdict fit(int component, Effort& effort);

  const Instance& instance_;
  AddressSpace space_;
  Plan plan_;
  Tactics tactics_;
  bool guided_;
  std::vector<int> overflowing_;  // components, the worst last
  std::optional<Attempt> attempt_;
  bool pin_overflows_ = false, left_out_ = false, exhausted_ = false;
};

// Searches only the `buffers` or so that live nearest to the plan's worst overflow. True if even
// these cannot fit, which proves that no plan does.
bool refute_near_overflow(const Instance& instance, const Capacities& capacities, const Plan& plan,
                          int buffers, const Tactics& tactics, Effort& effort);

}  // namespace memplan
