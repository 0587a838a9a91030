// Which item the search tries next. Nothing here affects what is proved.
#pragma once

#include <optional>

#include "handovers.hpp"
#include "load_bound.hpp"
#include "padding_bound.hpp"

namespace memplan {

class Branching {
 public:
  // `guide` holds an address to prefer for each item, or is empty.
  Branching(const Packing& packing, const PaddingBound& padding, std::vector<Bytes> guide,
            std::uint64_t seed);

  int from(int item) const { return from_[item]; }
  int to(int item) const { return to_[item]; }
  void remove(int item) { change_cover(item, -1); }
  void restore(int item) { change_cover(item, +1); }
  // Sections that fail draw the search to them, across restarts too.
  void blame(int section) { weights_[section] += 1; }
  void remember(const std::vector<Bytes>& levels, const std::vector<char>& placed, int unplaced);
  void restart(Effort& effort);

  // The lowest free item of the hardest component; a waiting item if none there is free.
  int choose(const std::vector<Bytes>& levels, const std::vector<char>& placed,
             const std::vector<int>& waits, const LoadBound& load, Effort& effort);

 private:
  void change_cover(int item, int change);
  int tightest_section(int from, int to, Bytes level, const LoadBound& load);
  double appeal(int item, const std::vector<Bytes>& levels, const std::vector<char>& placed) const;

  const Packing& packing_;
  const PaddingBound& padding_;
  Random random_;
  std::vector<int> from_, to_;
  std::vector<int> reach_;  // `to_`, or further to join a later item that it must stay apart from
  std::vector<Bytes> sizes_;
  std::vector<std::vector<int>> starting_, ending_;  // by section
  std::vector<int> covering_, crossing_;  // unplaced items in a section, and across its start
  std::vector<double> weights_, priorities_;
  std::vector<Bytes> guide_, deepest_;
  const std::vector<Bytes>* preferred_ = nullptr;
  int fewest_unplaced_;
  std::optional<Handovers> handovers_;
  double flush_bonus_ = 0;
  double loyalty_ = 1000;          // the appeal of an item's preferred address
  double thrift_ = 0, trust_ = 0;  // the weights of PaddingBound's `waste` and `favour`
  Bytes margin_ = 0;  // how far above the lowest item another may lie, and still be tried first
  std::vector<int> candidates_, candidate_changes_;
};

}  // namespace memplan
