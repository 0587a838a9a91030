// In each section, what starts at or above a level must fit between that level and the ceiling.
#pragma once

#include "nogoods.hpp"
#include "packing.hpp"

namespace memplan {

class LoadBound {
 public:
  // Every item must have a window.
  LoadBound(const Packing& packing, Effort& effort);

  void remove(int item) { change_room(item, +1); }
  void restore(int item) { change_room(item, -1); }
  // Notes that an item now starts at `level`, so that the next check looks at its sections.
  void touch(int from, int to, Bytes level) {
    from_ = std::min(from_, from), to_ = std::max(to_, to), level_ = std::max(level_, level);
  }
  std::pair<int, int> touched() const { return {from_, to_}; }
  void touch_all() { touch(0, packing_.sections, kBeyond / 2); }
  void forget_touches() { from_ = packing_.sections, to_ = 0, level_ = 0; }

  // Returns an overfull section and fills `reason`, or returns kNone.
  int check(const std::vector<Bytes>& levels, const std::vector<char>& placed,
            std::vector<Literal>& reason, Effort& effort);
  // The highest level from which all that is left in the section could still be stacked.
  Bytes room(int section) const { return tiers_.back().room[section]; }

 private:
  struct Entry {
    int item;  // kNone for an obstacle, whose offset is its address
    Rect rect;
  };
  // The items that must end in one bank or an earlier one.
  struct Tier {
    int bank;
    std::vector<Entry> entries;
    std::vector<Bytes> room;
  };
  struct Start {
    Bytes level;
    const Entry* entry;
  };

  Tier make_tier(int bank, Effort& effort) const;
  void change_room(int item, Bytes sign);
  int check(const Tier& tier, const std::vector<Bytes>& levels, const std::vector<char>& placed,
            std::vector<Literal>& reason, Effort& effort);

  const Packing& packing_;
  std::vector<Tier> tiers_;
  Bytes highest_offset_ = 0;
  int from_ = 0, to_ = 0;
  Bytes level_ = 0;
  std::vector<Start> starts_;
  std::vector<Bytes> room_;
};

}  // namespace memplan
