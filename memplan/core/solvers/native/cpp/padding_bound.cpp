#include "padding_bound.hpp"

namespace memplan {
namespace {

constexpr int kMostPotentials = 4;
constexpr int kTallestStack = 150;
constexpr int kTallestTable = 20;

}  // namespace

Bytes make_potentials(Instance& instance, Effort& effort) {
  const Bytes unit = instance.unit;
  auto step = [&](int buffer) { return std::max<Bytes>(instance.alignment(buffer, 0) / unit, 1); };
  Bytes coarsest = 1, bound = 0;
  for (int buffer = 0; buffer < instance.size(); ++buffer)
    coarsest = std::max(coarsest, step(buffer));
  if (instance.banks() > 1 || coarsest == 1 || instance.horizon >= Potential::kLongest) return 0;

  const std::vector<Bytes> load = instance.load(1);
  std::vector<int> fullest = indices(instance.sections);
  const auto last = fullest.begin() + std::min(kMostPotentials, instance.sections);
  std::partial_sort(fullest.begin(), last, fullest.end(),
                    [&](int a, int b) { return std::pair(load[a], a) > std::pair(load[b], b); });
  for (auto section = fullest.begin(); section != last && !effort.stopped(); ++section) {
    std::vector<Block> stack;
    Bytes overhang = 0, most_padding = 0;
    for (int buffer : instance.during(*section, *section + 1, effort))
      for (const Rect& rect : instance.rects[buffer]) {
        if (rect.from > *section || rect.to <= *section) continue;
        stack.push_back({rect.offset / unit, rect.size / unit, step(buffer)});
        overhang = std::max(overhang, rect.top() - instance.buffers[buffer].size);
        most_padding += std::min(step(buffer) - 1, kBeyond / kTallestStack / unit / 4) * unit;
        if (count(stack) > kTallestStack) return bound;
      }
    if (load[*section] + most_padding <= bound) continue;
    const Potential& potential = instance.potentials.emplace_back(stack, effort);
    Bytes marks = 0;
    for (const Block& block : stack) marks += potential.measure(block);
    bound = std::max(bound, potential.first_above(marks - 1) * unit - overhang);
  }
  return bound;
}

PaddingBound::PaddingBound(const Packing& packing, const std::vector<Potential>& potentials,
                           Effort& effort)
    : packing_(packing) {
  if (potentials.empty() || packing.sections == 0) return;
  std::vector<Bytes> ceilings(packing.sections);
  for (int item = 0; item < packing.items(); ++item)
    for (const Rect& rect : packing.rects[item])
      for (int s = rect.from; s < rect.to; ++s)
        ceilings[s] = std::max(ceilings[s], packing.windows[item].end()[-1].last + rect.top());
  if (*std::max_element(ceilings.begin(), ceilings.end()) > 2 * Potential::kLongest) return;

  // Each potential is used on the one section that it shows to be the tightest.
  for (const Potential& potential : potentials) {
    std::vector<std::pair<Rect, Entry>> all;
    for (int item = 0; item < packing.items(); ++item)
      for (const Rect& rect : packing.rects[item]) {
        const Bytes step = packing.windows[item][0].step;
        all.push_back(
            {rect,
             {item, rect.offset, rect.size, potential.measure({rect.offset, rect.size, step})}});
        effort.spend(30 + 3 * potential.period() / step);
      }
    for (const auto& [rect, bank] : packing.obstacles)
      all.push_back({rect,
                     {kNone, rect.offset, rect.size,
                      potential.mark(rect.top()) - potential.mark(rect.offset)}});
    auto counts = [&](const Rect& rect, const Entry& entry, int s) {
      return rect.from <= s && s < rect.to && (entry.item != kNone || rect.top() <= ceilings[s]);
    };
    std::vector<Bytes> room;
    for (Bytes ceiling : ceilings) room.push_back(ceiling ? potential.mark(ceiling) : kBeyond);
    for (const auto& [rect, entry] : all) {
      for (int s = rect.from; s < rect.to; ++s) room[s] -= counts(rect, entry, s) * entry.measure;
      effort.spend(10 + 2 * (rect.to - rect.from));
    }
    const int section = static_cast<int>(std::min_element(room.begin(), room.end()) - room.begin());
    Stack stack{section, &potential, room[section], {}, potential.mark(ceilings[section])};
    for (const auto& [rect, entry] : all)
      if (counts(rect, entry, section)) stack.entries.push_back(entry);
    stacks_.push_back(std::move(stack));
  }
  std::stable_sort(stacks_.begin(), stacks_.end(),
                   [](auto& a, auto& b) { return a.room < b.room; });
  tightest_.resize(packing.items());
  for (auto stack = stacks_.rbegin(); stack != stacks_.rend(); ++stack)
    for (const Entry& entry : stack->entries)
      if (entry.item != kNone) tightest_[entry.item] = {&*stack, &entry};
}

// Whichever entry is the lowest of a set, the others are best stacked as high as they can be.
void PaddingBound::tabulate(Stack& stack, Effort& effort) const {
  std::vector<Bytes>& highest = stack.highest;
  highest.assign(std::size_t{1} << count(stack.entries), kNone);
  highest[0] = kBeyond;
  for (int set = 0; set < count(highest); ++set) {
    if (highest[set] == kNone) continue;
    for (int rest = count(highest) - 1 - set; rest;) {
      const int index = highest_bit(rest);
      rest -= 1 << index;
      const Entry& entry = stack.entries[index];
      Bytes start = highest[set] - entry.size - entry.offset;
      if (entry.item != kNone) start = packing_.highest(entry.item, start);
      if (start < 0) continue;
      Bytes& known = highest[set | 1 << index];
      known = std::max(known, (entry.item == kNone ? 0 : start) + entry.offset);
    }
    effort.spend(2 * count(stack.entries));
  }
}

int PaddingBound::check(int from, int to, const std::vector<Bytes>& levels,
                        const std::vector<char>& placed, std::vector<Literal>& reason,
                        Effort& effort) {
  for (Stack& stack : stacks_) {
    if (stack.section < from || stack.section >= to) continue;
    // The exact table is made once the search has taken about as long as that will.
    if (count(stack.entries) <= kTallestTable &&
        ++stack.checks == 1 + (1 << count(stack.entries)) / 64)
      tabulate(stack, effort);
    starts_.clear();
    for (const Entry& entry : stack.entries)
      if (entry.item == kNone) starts_.emplace_back(entry.offset, &entry);
      else if (!placed[entry.item]) starts_.emplace_back(levels[entry.item] + entry.offset, &entry);
    std::sort(starts_.rbegin(), starts_.rend());
    effort.spend(2 * count(stack.entries) + 25 * count(starts_));
    Bytes room = stack.ceiling;
    for (int i = 0, set = 0; i < count(starts_); ++i) {
      room -= starts_[i].second->measure;
      Bytes too_high = kBeyond;
      if (!stack.highest.empty())
        too_high = stack.highest[set |= 1 << (starts_[i].second - stack.entries.data())] + 1;
      else if (stack.potential->mark(starts_[i].first) > room)
        too_high = stack.potential->first_above(room);
      if (starts_[i].first < too_high) continue;
      reason.clear();
      for (int j = 0; j <= i; ++j)
        if (const Entry& entry = *starts_[j].second; entry.item != kNone)
          reason.push_back({entry.item, too_high - entry.offset});
      return stack.section;
    }
  }
  return kNone;
}

double PaddingBound::favour(int item, Bytes level) const {
  const auto [stack, entry] = tightest_[item];
  if (!stack) return 0;
  const Block block{entry->offset, entry->size, packing_.windows[item][0].step};
  return stack->potential->favour(block, level + entry->offset);
}

double PaddingBound::waste(int item, Bytes floor, Bytes level) const {
  const auto [stack, entry] = tightest_[item];
  if (!stack) return static_cast<double>(level - floor);
  const Bytes covered = stack->potential->mark(level + entry->offset + entry->size) -
                        stack->potential->mark(floor + entry->offset);
  return static_cast<double>(covered - entry->measure) / Potential::kMarksPerUnit;
}

}  // namespace memplan
