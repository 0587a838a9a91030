#include "span_index.hpp"

#include <tuple>

namespace memplan {

SpanIndex::SpanIndex(const Instance& instance, Effort& effort) {
  for (int index = 0; index < instance.size(); ++index) {
    const Buffer& buffer = instance.buffers[index];
    if (buffer.pin == kNone && buffer.from < buffer.to)
      spans_.push_back({buffer.from, buffer.to, index});
  }
  while (leaves_ * kLeaf < slots()) leaves_ *= 2;
  split(0, leaves_, effort);
  boxes_.resize(2 * leaves_);
  auto widen = [](Box& box, int from, int to) {
    box = {std::max(box.latest_from, from), std::min(box.earliest_to, to)};
  };
  for (int slot = 0; slot < slots(); ++slot)
    widen(boxes_[leaves_ + slot / kLeaf], from(slot), to(slot));
  for (int node = 2 * leaves_ - 1; node > 1; --node)
    widen(boxes_[node / 2], boxes_[node].latest_from, boxes_[node].earliest_to);
}

// Orders are total, so that the tree is the same with every standard library.
void SpanIndex::split(int first_leaf, int leaves, Effort& effort) {
  auto at = [&](int leaf) { return spans_.begin() + std::min(slots(), leaf * kLeaf); };
  const auto first = at(first_leaf), last = at(first_leaf + leaves);
  if (first == last) return;
  effort.spend(12 * (last - first));
  auto by_from = [](auto& a, auto& b) {
    return std::tie(a.from, a.buffer) < std::tie(b.from, b.buffer);
  };
  auto by_to = [](auto& a, auto& b) { return std::tie(a.to, a.buffer) < std::tie(b.to, b.buffer); };
  if (leaves == 1) return std::sort(first, last, by_from);
  Entry low = *first, high = *first;
  for (auto entry = first; entry != last; ++entry) {
    low = {std::min(low.from, entry->from), std::min(low.to, entry->to), 0};
    high = {std::max(high.from, entry->from), std::max(high.to, entry->to), 0};
  }
  const auto middle = at(first_leaf + leaves / 2);
  if (high.from - low.from >= high.to - low.to) std::nth_element(first, middle, last, by_from);
  else std::nth_element(first, middle, last, by_to);
  split(first_leaf, leaves / 2, effort);
  split(first_leaf + leaves / 2, leaves / 2, effort);
}

SpanIndex::Key SpanIndex::least_in_leaf(const Shelf& shelf, int leaf) const {
  Key least = kAbsent;
  for (int slot = leaf * kLeaf; slot < std::min(slots(), (leaf + 1) * kLeaf); ++slot)
    least = std::min(least, shelf.keys[slot]);
  return least;
}

SpanIndex::Shelf SpanIndex::shelve(std::vector<Key> keys) const {
  Shelf shelf{std::move(keys), std::vector<Key>(2 * leaves_)};
  for (int leaf = 0; leaf < leaves_; ++leaf)
    shelf.least[leaves_ + leaf] = least_in_leaf(shelf, leaf);
  for (int node = leaves_ - 1; node > 0; --node)
    shelf.least[node] = std::min(shelf.least[2 * node], shelf.least[2 * node + 1]);
  return shelf;
}

void SpanIndex::set_key(Shelf& shelf, int slot, Key key) const {
  shelf.keys[slot] = key;
  Key least = least_in_leaf(shelf, slot / kLeaf);
  for (int node = leaves_ + slot / kLeaf; node > 0 && shelf.least[node] != least; node /= 2) {
    shelf.least[node] = least;
    least = std::min(least, shelf.least[node ^ 1]);
  }
}

int SpanIndex::best(const Shelf& shelf, int from, int to, Effort& effort) const {
  int pending[64], depth = 0, found = kNone, visits = 0;
  Key least = kAbsent;
  auto offer = [&](int node) {
    pending[depth] = node;
    depth += int{boxes_[node].latest_from >= from} & (boxes_[node].earliest_to <= to);
  };
  for (offer(1); depth > 0; ++visits) {
    const int node = pending[--depth];
    if (shelf.least[node] >= least) continue;
    if (node < leaves_) {
      const int better = 2 * node + (shelf.least[2 * node + 1] < shelf.least[2 * node]);
      offer(better ^ 1), offer(better);
      continue;
    }
    const int first = (node - leaves_) * kLeaf;
    for (int slot = first; slot < std::min(slots(), first + kLeaf); ++slot) {
      const bool better =
          int{shelf.keys[slot] < least} & (spans_[slot].from >= from) & (spans_[slot].to <= to);
      least = better ? shelf.keys[slot] : least;
      found = better ? slot : found;
    }
    visits += 4;
  }
  effort.spend(20 + 8 * visits);
  return found;
}

}  // namespace memplan
