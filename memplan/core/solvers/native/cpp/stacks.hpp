// A partial plan that keeps only which buffer lies on which, so that all of them can slide.
//
// Each rectangle knows the lowest and the highest place that this order leaves it. A new buffer
// fits at an offset if every rectangle in its time can slide either under it or over it.
#pragma once

#include "instance.hpp"

namespace memplan {

class Stacks {
 public:
  // The offsets strictly between `low` and `high`, which `buffer` denies to another one.
  struct Bar {
    Bytes low, high;
    int buffer;
    bool covers(Bytes offset) const { return low < offset && offset < high; }
  };

  // The work of one change grows with the sum of the lifetimes, which this keeps in bounds.
  static bool suits(const Instance& instance);

  // Takes the order of `plan`, and leaves out the buffers that then pass the capacities.
  Stacks(const Instance& instance, Capacities capacities, const Plan& plan, Effort& effort);

  const Capacities& capacities() const { return capacities_; }
  // kNone for a buffer that is left out.
  int bank(int buffer) const { return banks_[buffer]; }
  Bytes offset(int buffer) const { return nodes_[first_nodes_[buffer]].low; }
  // False if the bank's load alone leaves no room for the buffer.
  bool may_fit(int buffer, int bank) const;
  // What keeps the buffer, which must be left out, from each offset in the bank. A buffer
  // whose bank is tied to its own may bar them all, even from another bank.
  void find_bars(int buffer, int bank, std::vector<Bar>& bars, Effort& effort) const;
  bool bars(int other, int buffer, int bank, Bytes offset) const;

  // No bar may cover the offset.
  void insert(int buffer, int bank, Bytes offset, Effort& effort);
  void remove(int buffer, Effort& effort);
  // Undoes every change since the last `commit`.
  void revert(Effort& effort);
  void commit() { old_links_.clear(), old_bytes_.clear(); }

 private:
  // One rectangle. `low` and `high` are offsets of its buffer.
  struct Node {
    Bytes low_top, high_bottom;  // where the rectangle ends at `low`, and starts at `high`
    Bytes low, high, bottom, top;
    Bytes step, last;  // a sliding buffer's offset is a multiple of `step`, up to `last`
    int from, to, cells, buffer;
    bool slides, queued, ruled;
  };

  Bar bar(const Node& other, const Node& own, bool whole) const;
  Bar bar(const Link& link, int bank) const;
  // Whether the link is to a buffer in the same bank, that this one must stay apart from.
  bool stacked(int buffer, const Link& link) const {
    return link.kind == Link::kApart && banks_[link.other] == banks_[buffer];
  }
  void order_links(int buffer, Bytes offset);
  void enqueue_linked(int buffer, int bank, bool over);
  int& below(int node, int section) { return below_[nodes_[node].cells + section]; }
  int& above(int node, int section) { return above_[nodes_[node].cells + section]; }
  int roof(int bank) const { return first_nodes_.back() + bank; }
  void link(int node, int bank, Bytes offset, Effort& effort);
  void enqueue(int node);
  bool update_low(int node);
  bool update_high(int node);
  void settle_lows(Effort& effort);
  void settle_highs(Effort& effort);
  void set(int& slot, int value) { old_links_.emplace_back(&slot, std::exchange(slot, value)); }
  void set(Bytes& slot, Bytes value) { old_bytes_.emplace_back(&slot, std::exchange(slot, value)); }

  const Instance& instance_;
  Capacities capacities_;
  std::vector<Node> nodes_;  // the rectangles, then one for each bank that closes its rings
  std::vector<int> first_nodes_, banks_;  // by buffer
  std::vector<int> below_, above_;        // by node and section: a ring for each bank and section
  std::vector<int> by_start_, starts_;    // nodes by first section, and where each section begins
  std::vector<Bytes> loads_;              // by bank and section
  std::vector<int> uppers_;  // by pair of buffers that stay apart: the one that lies higher
  std::vector<int> queue_;
  std::vector<std::pair<int*, int>> old_links_;
  std::vector<std::pair<Bytes*, Bytes>> old_bytes_;
};

}  // namespace memplan
