#include "occupancy.hpp"

namespace memplan {

Occupancy::Occupancy(int sections) {
  while (leaves_ < sections) leaves_ *= 2;
}

void Occupancy::insert(Ranges& ranges, Range range, Effort& effort) {
  effort.spend(30);
  auto first = std::partition_point(ranges.begin(), ranges.end(),
                                    [&](const Range& r) { return r.high < range.low; });
  if (first != ranges.end() && first->low <= range.low && range.high <= first->high) return;
  auto last = first;
  for (; last != ranges.end() && last->low <= range.high; ++last)
    range = {std::min(range.low, last->low), std::max(range.high, last->high)};
  if (last - first != 1) effort.spend((ranges.end() - last) / 2);
  if (first == last) {
    ranges.insert(first, range);
  } else {
    *first = range;
    ranges.erase(first + 1, last);
  }
}

// `inside` gets the largest nodes within the rectangle's sections, and `across` their ancestors.
template <class Inside, class Across>
void Occupancy::visit(const Rect& rect, Inside inside, Across across) {
  const int from = rect.from + leaves_, to = rect.to + leaves_;
  for (int left = from, right = to; left < right; left /= 2, right /= 2) {
    if (left & 1) inside(left++);
    if (right & 1) inside(--right);
  }
  for (int level = 1; leaves_ >> level; ++level) {
    const int left = from >> level, right = (to - 1) >> level;
    const bool left_cut = left << level != from, right_cut = (right + 1) << level != to;
    if (left_cut) across(nodes_[left]);
    if (right_cut && !(left_cut && left == right)) across(nodes_[right]);
  }
}

void Occupancy::add(Span<const Rect> rects, Bytes offset, Effort& effort) {
  if (nodes_.empty()) nodes_.resize(2 * std::size_t(leaves_));
  for (const Rect& rect : rects) {
    const Range range{offset + rect.offset, offset + rect.top()};
    visit(
        rect,
        [&](int node) {
          insert(nodes_[node].somewhere, range, effort);
          if (node < leaves_) insert(nodes_[node].throughout, range, effort);
        },
        [&](Node& node) { insert(node.somewhere, range, effort); });
  }
}

void Occupancy::focus(Span<const Rect> rects, Effort& effort) {
  readers_.clear();
  if (nodes_.empty()) return;
  for (const Rect& rect : rects) {
    auto read = [&](const Ranges& ranges) {
      effort.spend(8);
      if (!ranges.empty())
        readers_.push_back({ranges.data(), ranges.data() + ranges.size(), rect.offset, rect.top()});
    };
    visit(
        rect, [&](int node) { read(nodes_[node].somewhere); },
        [&](Node& node) { read(node.throughout); });
  }
}

Bytes Occupancy::lowest(Bytes start, Bytes last, Bytes alignment, Effort& effort) {
  Bytes offset = round_up(start, alignment);
  std::int64_t steps = 0;
  for (int agreed = 0, turn = 0; agreed < count(readers_) && offset <= last; ++agreed, ++steps) {
    Reader& reader = readers_[turn];
    if (++turn == count(readers_)) turn = 0;
    if (reader.end - reader.next > 16 && reader.next[16].high <= offset + reader.offset)
      reader.next = std::partition_point(reader.next, reader.end, [&](const Range& r) {
        return r.high <= offset + reader.offset;
      });
    for (; reader.next != reader.end && reader.next->low < offset + reader.top; ++reader.next) {
      ++steps;
      if (reader.next->high <= offset + reader.offset) continue;
      offset = round_up(reader.next->high - reader.offset, alignment);
      agreed = 0;
    }
  }
  effort.spend(3 * steps);
  return offset;
}

Bytes Occupancy::headroom(Bytes offset) const {
  Bytes room = kBeyond;
  for (const Reader& reader : readers_)
    if (reader.next != reader.end) room = std::min(room, reader.next->low - offset - reader.top);
  return room;
}

Bytes Occupancy::roof() const {
  Bytes offset = 0;
  for (const Reader& reader : readers_)
    offset = std::max(offset, reader.end[-1].high - reader.offset);
  return offset;
}

}  // namespace memplan
