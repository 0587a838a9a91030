#include "load_bound.hpp"

#include <set>

namespace memplan {
namespace {

const Window& last_window(const Packing& packing, int item) {
  return packing.windows[item].end()[-1];
}

}  // namespace

LoadBound::LoadBound(const Packing& packing, Effort& effort)
    : packing_(packing), room_(packing.sections) {
  std::set<int> banks;
  for (int item = 0; item < packing.items(); ++item) banks.insert(last_window(packing, item).bank);
  for (int bank : banks) tiers_.push_back(make_tier(bank, effort));
  for (const Rect& rect : packing.rects.values())
    highest_offset_ = std::max(highest_offset_, rect.offset);
}

LoadBound::Tier LoadBound::make_tier(int bank, Effort& effort) const {
  Tier tier{bank, {}, {}};
  std::vector<Bytes> floor(packing_.sections, kBeyond), ceiling(packing_.sections);
  for (int item = 0; item < packing_.items(); ++item) {
    if (last_window(packing_, item).bank > bank) continue;
    const Bytes first = packing_.windows[item][0].first, last = last_window(packing_, item).last;
    for (const Rect& rect : packing_.rects[item]) {
      tier.entries.push_back({item, rect});
      for (int s = rect.from; s < rect.to; ++s) {
        floor[s] = std::min(floor[s], first + rect.offset);
        ceiling[s] = std::max(ceiling[s], last + rect.top());
      }
      effort.spend(3 * (rect.to - rect.from));
    }
  }
  // An obstacle counts only in the sections where items could lie both under and over it.
  for (const Obstacle& obstacle : packing_.obstacles) {
    const Rect& rect = obstacle.rect;
    for (int s = rect.from, start = s; s <= rect.to; ++s) {
      if (s < rect.to && floor[s] <= rect.offset && rect.top() <= ceiling[s]) continue;
      if (start < s) tier.entries.push_back({kNone, {start, s, rect.offset, rect.size}});
      start = s + 1;
    }
    effort.spend(2 * (rect.to - rect.from));
  }
  tier.room = ceiling;
  std::replace(tier.room.begin(), tier.room.end(), Bytes{0}, kBeyond);
  for (const Entry& entry : tier.entries)
    for (int s = entry.rect.from; s < entry.rect.to; ++s) tier.room[s] -= entry.rect.size;
  return tier;
}

void LoadBound::change_room(int item, Bytes sign) {
  const int bank = last_window(packing_, item).bank;
  for (Tier& tier : tiers_) {
    if (tier.bank < bank) continue;
    Bytes* room = tier.room.data();
    for (const Rect rect : packing_.rects[item])
      for (int s = rect.from; s < rect.to; ++s) room[s] += sign * rect.size;
  }
}

int LoadBound::check(const std::vector<Bytes>& levels, const std::vector<char>& placed,
                     std::vector<Literal>& reason, Effort& effort) {
  for (const Tier& tier : tiers_)
    if (const int section = check(tier, levels, placed, reason, effort); section != kNone)
      return section;
  forget_touches();
  return kNone;
}

int LoadBound::check(const Tier& tier, const std::vector<Bytes>& levels,
                     const std::vector<char>& placed, std::vector<Literal>& reason,
                     Effort& effort) {
  const Bytes highest = level_ + highest_offset_;
  int from = from_, to = to_;
  while (from < to && tier.room[from] >= highest) ++from;
  while (from < to && tier.room[to - 1] >= highest) --to;
  if (from >= to) return kNone;

  auto start_of = [&](const Entry& entry) {
    if (entry.item == kNone) return entry.rect.offset;
    return placed[entry.item] ? kNone : levels[entry.item] + entry.rect.offset;
  };
  starts_.clear();
  for (const Entry& entry : tier.entries) {
    if (entry.rect.from >= to || entry.rect.to <= from) continue;
    const Bytes level = start_of(entry);
    if (level != kNone && level <= highest) starts_.push_back({level, &entry});
  }
  std::sort(starts_.begin(), starts_.end(), [](const Start& a, const Start& b) {
    return a.level != b.level ? a.level < b.level : a.entry < b.entry;
  });
  effort.spend(2 * count(tier.entries) + 35 * count(starts_));

  std::copy(tier.room.begin() + from, tier.room.begin() + to, room_.begin() + from);
  Bytes* room = room_.data();
  for (const auto [level, entry] : starts_) {
    const int first = std::max(from, entry->rect.from), last = std::min(to, entry->rect.to);
    const Bytes size = entry->rect.size;
    Bytes signs = 0;  // an OR of differences, unlike a comparison, vectorises everywhere
    for (int s = first; s < last; ++s) signs |= room[s] - level, room[s] += size;
    effort.spend((last - first) / 2);
    if (signs >= 0) continue;

    const int section = static_cast<int>(std::min_element(room + first, room + last) - room);
    Bytes too_high = tier.room[section] + 1;
    reason.clear();
    for (const Entry& other : tier.entries) {
      if (section < other.rect.from || section >= other.rect.to) continue;
      const Bytes start = start_of(other);
      if (start == kNone) continue;
      if (start < level) too_high += other.rect.size;
      else if (other.item != kNone) reason.push_back({other.item, -other.rect.offset});
    }
    for (Literal& literal : reason) literal.level += too_high;
    effort.spend(3 * count(tier.entries));
    return section;
  }
  return kNone;
}

}  // namespace memplan
