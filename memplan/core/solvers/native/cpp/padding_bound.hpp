// In the fullest sections, what is left must fit with the padding that its alignments force.
#pragma once

#include "nogoods.hpp"
#include "packing.hpp"

namespace memplan {

// Makes a potential for each of the fullest sections of an instance with one bank and mixed
// alignments. Returns a lower bound on the peak.
Bytes make_potentials(Instance& instance, Effort& effort);

class PaddingBound {
 public:
  // Every item must have a window.
  PaddingBound(const Packing& packing, const std::vector<Potential>& potentials, Effort& effort);

  bool empty() const { return stacks_.empty(); }
  // These two speak of the tightest stack.
  int section() const { return stacks_[0].section; }
  int period() const { return stacks_[0].potential->period(); }

  // Returns an overfull section among [from, to) and fills `reason`, or returns kNone.
  int check(int from, int to, const std::vector<Bytes>& levels, const std::vector<char>& placed,
            std::vector<Literal>& reason, Effort& effort);
  // For branching: the units that the item would waste at `level`, if the stack ends at `floor`.
  double waste(int item, Bytes floor, Bytes level) const;
  // For branching: see Potential::favour.
  double favour(int item, Bytes level) const;

 private:
  struct Entry {
    int item;  // kNone for an obstacle, whose offset is its address
    Bytes offset, size, measure;
  };
  struct Stack {
    int section;
    const Potential* potential;
    Bytes room;  // the mark of the ceiling, less all the entries' measures
    std::vector<Entry> entries;
    Bytes ceiling;  // as a mark
    // For each set of entries, the highest level from which it can be stacked, or kNone.
    std::vector<Bytes> highest = {};
    std::int64_t checks = 0;
  };

  void tabulate(Stack& stack, Effort& effort) const;

  const Packing& packing_;
  std::vector<Stack> stacks_;                                    // the tightest first
  std::vector<std::pair<const Stack*, const Entry*>> tightest_;  // by item
  std::vector<std::pair<Bytes, const Entry*>> starts_;
};

}  // namespace memplan
