#include "rules.hpp"

namespace memplan {
namespace {

template <class T>
Lists<T> by_buffer(int buffers, std::vector<std::pair<int, T>> entries) {
  std::stable_sort(entries.begin(), entries.end(),
                   [](auto& a, auto& b) { return a.first < b.first; });
  Lists<T> lists;
  auto entry = entries.begin();
  for (int buffer = 0; buffer < buffers; ++buffer) {
    for (; entry != entries.end() && entry->first == buffer; ++entry) lists.push(entry->second);
    lists.close();
  }
  return lists;
}

// How many of the bytes lie past the next multiple of the period.
Bytes overhang(const Boundary& boundary, Bytes offset) {
  return (offset + boundary.start) % boundary.period + boundary.size - boundary.period;
}

}  // namespace

Rules::Rules(int buffers, const std::vector<std::pair<int, Boundary>>& boundaries,
             const std::vector<std::pair<int, Link>>& links) {
  if (boundaries.empty() && links.empty()) return;
  std::vector<std::pair<int, Link>> both = links;
  for (const auto& [buffer, link] : links) {
    both.push_back({link.other, {link.kind, buffer, link.pair, -link.high, -link.low}});
    tie_banks_ |= link.kind != Link::kApart;
  }
  boundaries_ = by_buffer(buffers, boundaries);
  links_ = by_buffer(buffers, std::move(both));
  for (int buffer = 0; buffer < buffers; ++buffer)
    ruled_.push_back(!boundaries_[buffer].empty() || !links_[buffer].empty());
}

void Rules::pad(Bytes step) {
  auto up = [&](Bytes value) { return value + (step - value % step) % step; };
  for (Link& link : links_.values()) link.low = -up(-link.low), link.high = up(link.high);
}

Bytes Rules::rise(int buffer, Bytes offset, Bytes step, Bytes last) const {
  for (Bytes before = kNone; offset != before && offset <= last;) {
    before = offset;
    for (const Boundary& boundary : boundaries_[buffer])
      if (const Bytes over = overhang(boundary, offset); over > 0 && offset <= last)
        offset = memplan::round_up(offset + boundary.size - over, step);
  }
  return offset;
}

Bytes Rules::fall(int buffer, Bytes offset, Bytes step) const {
  for (Bytes before = kNone; offset != before && offset >= 0;) {
    before = offset;
    for (const Boundary& boundary : boundaries_[buffer])
      if (const Bytes over = overhang(boundary, offset); over > 0 && offset >= 0)
        offset = over > offset ? kNone : memplan::round_down(offset - over, step);
  }
  return offset;
}

Bytes Rules::lowest(int buffer, Location from, Bytes step, const Locations& others,
                    Effort& effort) const {
  std::vector<std::pair<Bytes, Bytes>> barred;
  for (const Link& link : links(buffer))
    if (const Location other = others(link.other);
        link.kind == Link::kApart && other.bank == from.bank)
      barred.emplace_back(other.offset + link.low, other.offset + link.high);
  std::sort(barred.begin(), barred.end());
  effort.spend(30 + 30 * count(links(buffer)));
  Bytes offset = round_up(buffer, from.offset, step);
  for (auto [low, high] : barred)
    if (low < offset && offset < high) offset = round_up(buffer, high, step);
  return offset;
}

}  // namespace memplan
