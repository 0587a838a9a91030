// The part of a plan within some sections, and how far its buffers can slide in their order.
#pragma once

#include <optional>
#include <unordered_map>

#include "instance.hpp"

namespace memplan {

class Region {
 public:
  // One rectangle of one buffer.
  struct Member {
    int buffer, bank;
    Rect rect;      // its sections count from the region's first
    Bytes offset;   // of the buffer
    Bytes highest;  // see `find_highest`
    bool movable;   // the buffer is not pinned, and lies wholly in the region
    bool slides;    // it is movable, and see Instance::slides
    Bytes end;      // from the offset to the end of the buffer
    Bytes step;     // what a new offset must be a multiple of
  };

  Region(const Instance& instance, const Plan& plan, int from, int to, Effort& effort);

  // Sorts the members by address, and lets each drop as far as those before it allow.
  // False if one that cannot slide is then overlapped, or if a rule is broken.
  bool sink(Effort& effort);
  // After `sink`: how high each member could lie, in this order and within these capacities.
  // Those that could not lie as high as they do are the ones that cause an overflow.
  void find_highest(const Capacities& capacities, Effort& effort);
  void move(Member& member, int bank, Bytes offset) const;
  Capacities peaks() const;
  // After `sink`: where a buffer with a rule lies, in the region or outside it.
  Location location(int buffer) const;

  int from, to;
  std::vector<Member> members;

 private:
  bool keeps_apart() const;

  const Instance& instance_;
  const Plan& plan_;
  std::unordered_map<int, const Member*> ruled_;  // by buffer
};

// Region::sink and Region::find_highest, for a whole plan.
std::optional<Plan> sink(const Instance& instance, Plan plan, Effort& effort);
std::vector<Bytes> highest_offsets(const Instance& instance, const Plan& plan,
                                   const Capacities& capacities, Effort& effort);

}  // namespace memplan
