// Local repair: lowers a plan's highest buffer by placing a few buffers afresh, exactly.
//
// The buffers under a chosen point slide down and those over it slide up, which gathers the
// free bytes there. The exact search then repacks the buffers nearest to that point.
#pragma once

#include <queue>

#include "attempt.hpp"
#include "region.hpp"

namespace memplan {

class Repair {
 public:
  Repair(const Instance& instance, std::uint64_t seed)
      : instance_(instance), random_(seed), repacked_(instance.size()) {}

  // Goes on until the plan is within `capacities` or the effort is spent. No bank's peak rises
  // above both its capacity and what it was. `plan` must be valid, if capacities are left aside.
  void run(Plan& plan, const Capacities& capacities, Effort& effort);
  const Instance& instance() const { return instance_; }

 private:
  // Where the free bytes are gathered.
  struct Focus {
    int section;
    std::vector<Bytes> heights;  // by bank
  };

  bool step(Plan& plan, const Capacities& capacities, int buffer, Effort& effort);
  Region region_around(const Plan& plan, int buffer, Effort& effort);
  Focus choose_focus(const Region& region, const Capacities& limits, int bank, int buffer);
  std::vector<int> nearest(const Region& region, const Focus& focus, const Capacities& limits,
                           Effort& effort);
  Scope clear_room(Region& region, const AddressSpace& space, const Capacities& limits,
                   const Focus& focus, const std::vector<int>& moving) const;
  bool repack(Region& region, const Plan& plan, const Capacities& limits, const Focus& focus,
              const std::vector<int>& moving, Effort& effort);
  void keep(const Region& region, Plan& plan, const Capacities& capacities);

  const Instance& instance_;
  Random random_;
  Plan repacked_;                                           // where the last search put its buffers
  std::priority_queue<std::pair<Bytes, int>> overflowing_;  // by excess; some are out of date
  double boldness_ = 1;  // the share of the excess that a step tries to remove
  double reach_ = 1;     // grows while steps fail
};

}  // namespace memplan
