// Finds the best buffer whose sections all lie within a range.
#pragma once

#include "instance.hpp"

namespace memplan {

// A k-d tree over (first section, last section). A buffer is known by its slot in the tree.
class SpanIndex {
 public:
  using Key = std::int64_t;  // the least is the best
  static constexpr Key kAbsent = INT64_MAX;

  // One set of buffers, each with a key.
  struct Shelf {
    std::vector<Key> keys;   // by slot
    std::vector<Key> least;  // by node
  };

  SpanIndex(const Instance& instance, Effort& effort);

  int slots() const { return count(spans_); }
  int buffer(int slot) const { return spans_[slot].buffer; }
  int from(int slot) const { return spans_[slot].from; }
  int to(int slot) const { return spans_[slot].to; }

  Shelf shelve(std::vector<Key> keys) const;
  void set_key(Shelf& shelf, int slot, Key key) const;
  // The slot with the least key within the sections [from, to), or kNone.
  int best(const Shelf& shelf, int from, int to, Effort& effort) const;

 private:
  static constexpr int kLeaf = 16;
  struct Entry {
    int from, to, buffer;
  };
  struct Box {
    int latest_from = -1, earliest_to = INT32_MAX;
  };

  void split(int first_leaf, int leaves, Effort& effort);
  Key least_in_leaf(const Shelf& shelf, int leaf) const;

  std::vector<Entry> spans_;
  std::vector<Box> boxes_;  // by node
  int leaves_ = 1;
};

}  // namespace memplan
