// The exact search: builds from the bottom, and learns from each failure.
//
// Every item has a level, a lower bound on its address. A decision places an item at its level
// and lifts its unplaced neighbours above it. A failure is explained by a nogood: levels that
// cannot all hold. Walking back, the first decision that lifted any of them is at fault, so one
// of the items that it lifted must lie under the item that it placed. That item then waits.
#pragma once

#include "branching.hpp"

namespace memplan {

class Search {
 public:
  // Every item must have a window.
  Search(const Packing& packing, const std::vector<Potential>& potentials, unsigned pruning,
         std::vector<Bytes> guide, std::uint64_t seed, Effort& effort);

  // Goes on from where it stopped. Call it again only after `unknown`.
  Verdict run(Effort& effort);
  // False if pieces can interlock. This search only stacks, so `impossible` then proves nothing.
  bool exact() const { return exact_; }
  const std::vector<Bytes>& addresses() const { return levels_; }

 private:
  struct Neighbour {
    int item;
    Bytes over;   // how far above this item the neighbour starts, when it is the upper one
    Bytes under;  // how far above the neighbour this item starts, when it is the upper one
  };
  // A way to end a wait: `item` stays below `level`, and the waiting item is `under` above it.
  struct Support {
    int item;
    Bytes level, under;
  };
  // While its conditions hold, `item` lies on one of its supports.
  struct Wait {
    int item;
    int first_condition, last_condition, first_support, last_support;
  };
  enum class Change { placed, lifted, pushed, began_wait, ended_wait };
  struct Event {
    Change change;
    int item;
    Bytes old_level;
    int cause;  // the neighbour's index for `lifted`; else a wait's
  };

  void find_neighbours(Effort& effort);
  void order_twins();
  Span<const Literal> conditions(const Wait& wait) const {
    return {conditions_.data() + wait.first_condition, conditions_.data() + wait.last_condition};
  }
  Span<const Support> supports(const Wait& wait) const {
    return {supports_.data() + wait.first_support, supports_.data() + wait.last_support};
  }

  // These return false on a failure, which `culprits_` then explains.
  bool decide(Effort& effort);
  bool place(int item, Effort& effort);
  bool raise(int item, Bytes level, Change change, int cause, Effort& effort);
  bool propagate(Effort& effort);
  bool push_waiting_items(Effort& effort);

  void accuse(int item, Bytes level);
  void accuse_wait(const Wait& wait, Bytes level);
  void accuse_deadlock(int item);
  bool learn(Effort& effort);  // false if no decision is at fault
  void begin_wait(int item, Bytes own_level, Effort& effort);
  void undo();
  void restart(Effort& effort);

  const Packing& packing_;
  unsigned pruning_;
  bool exact_ = true;
  Lists<Neighbour> neighbours_;
  LoadBound load_;
  PaddingBound padding_;
  Branching branching_;
  Nogoods nogoods_;

  std::vector<Bytes> levels_, root_levels_;
  std::vector<char> placed_;
  int unplaced_ = 0;
  std::vector<int> wait_of_;
  std::vector<Wait> waits_;
  std::vector<Literal> conditions_;
  std::vector<Support> supports_;
  std::vector<Event> trail_;

  std::vector<Bytes> accused_;  // by item: the level that the failure needs, or 0
  std::vector<int> culprits_;
  std::vector<Support> lifted_;
  std::vector<Literal> literals_;
  bool consistent_ = true;
  std::int64_t restarts_ = 0, failures_left_ = 0;
};

}  // namespace memplan
