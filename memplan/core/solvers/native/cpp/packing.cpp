#include "packing.hpp"

#include <map>

namespace memplan {

AddressSpace::AddressSpace(const Instance& instance, Capacities capacities)
    : capacities_(std::move(capacities)), unit_(instance.unit) {
  Bytes base = 0;
  for (Bytes capacity : capacities_) {
    bases_.push_back(base);
    const Bytes length = round_up(capacity, unit_) / unit_;
    if (length > kBeyond / 2 - base) usable_ = false;
    else base += length;
  }
}

namespace {

Rect in_units(const Rect& rect, Bytes unit, int from, int to) {
  return {std::max(rect.from, from) - from, std::min(rect.to, to) - from, rect.offset / unit,
          rect.size / unit};
}

using Barred = std::vector<std::pair<Bytes, Bytes>>;  // inclusive ranges of addresses, ascending

void add_windows(const Instance& instance, const AddressSpace& space, const Chain& chain, int bank,
                 const Barred& barred, Lists<Window>& windows) {
  Bytes alignment = 1, size = 0;
  for (int buffer : chain) {
    if (!instance.buffers[buffer].allows(bank)) return;
    alignment = std::max(alignment, instance.alignment(buffer, bank));
    size = std::max(size, instance.buffers[buffer].size);
  }
  if (size > space.capacity(bank)) return;
  const Bytes step = std::max<Bytes>(alignment / instance.unit, 1);
  const Bytes base = space.base(bank), end = space.address(bank, space.capacity(bank) - size);
  Bytes start = base;
  auto add_up_to = [&](Bytes last) {
    if (last < start) return;
    Window window{base + round_up(start - base, step), base + round_down(last - base, step), step,
                  bank, !instance.rules.boundaries(chain[0]).empty()};
    if (window.has_boundaries) {
      const Bytes bytes = step * instance.unit,
                  most = instance.rules.round_down(chain[0], space.offset(bank, last), bytes);
      if (most < 0) return;
      window.first =
          space.address(bank, instance.rules.round_up(chain[0], space.offset(bank, start), bytes));
      window.last = space.address(bank, most);
    }
    if (window.first <= window.last) windows.push(window);
  };
  for (auto [low, high] : barred) {
    if (low > end) break;
    add_up_to(low - 1);
    start = std::max(start, high + 1);
  }
  add_up_to(end);
}

// Bars the addresses that a rule with a staying buffer denies, and lists the rules with other
// items.
void add_separations(const Instance& instance, const AddressSpace& space, const Scope& scope,
                     int buffer, const std::unordered_map<int, int>& items, Barred& barred,
                     Lists<Separation>& separations) {
  const Bytes unit = instance.unit;
  for (const Link& link : instance.rules.links(buffer)) {
    if (link.kind != Link::kApart) continue;
    if (const auto item = items.find(link.other); item != items.end())
      separations.push({item->second, -link.high / unit, -link.low / unit});
    else if (const auto [bank, offset] = scope.staying(link.other); bank != kNone)
      barred.emplace_back(space.address(bank, offset) + link.low / unit + 1,
                          space.address(bank, round_up(offset, unit)) + link.high / unit - 1);
  }
  separations.close();
  const auto own = separations.edit(separations.size() - 1);
  std::stable_sort(own.begin(), own.end(), [](auto& a, auto& b) { return a.other < b.other; });
}

}  // namespace

Bytes Packing::above(int item, const Window& window, Bytes level) const {
  const Bytes offset = space->offset(window.bank, level), step = window.step * instance->unit;
  return space->address(window.bank, instance->rules.round_up(chains[item][0], offset, step));
}

Bytes Packing::below_boundaries(int item, const Window& window, Bytes level) const {
  const Bytes offset = space->offset(window.bank, level), step = window.step * instance->unit;
  return space->address(window.bank, instance->rules.round_down(chains[item][0], offset, step));
}

int Packing::bank(int item, Bytes address) const {
  const Window* window = windows[item].begin();
  while (window->last < address) ++window;
  return window->bank;
}

void Packing::write(const std::vector<Bytes>& addresses, Plan& plan) const {
  for (int item = 0; item < items(); ++item) {
    const int home = bank(item, addresses[item]);
    for (int buffer : chains[item])
      plan.bank[buffer] = home, plan.offset[buffer] = space->offset(home, addresses[item]);
  }
}

std::vector<Chain> make_chains(const Instance& instance, const std::vector<int>& buffers,
                               double glue, Random& random) {
  struct Tail {
    int chain;
    BankMask banks;
    Bytes alignment;
  };
  std::vector<int> by_birth = buffers;
  std::stable_sort(by_birth.begin(), by_birth.end(), [&](int a, int b) {
    return instance.buffers[a].born < instance.buffers[b].born;
  });
  std::vector<Chain> chains;
  std::multimap<std::pair<int, Bytes>, Tail> tails;  // by time of death and size
  for (int index : by_birth) {
    const Buffer& buffer = instance.buffers[index];
    const auto rects = instance.rects[index];
    if (glue == 0 || rects.size() != 1 || rects[0].offset != 0 || instance.rules.concern(index)) {
      chains.push_back({index});
      continue;
    }
    Tail tail{count(chains), buffer.banks, buffer.alignment};
    const std::pair birth(buffer.born, rects[0].size);
    if (auto match = tails.lower_bound(birth); match != tails.end() && match->first == birth) {
      const Tail& before = match->second;
      const auto [finer, coarser] = std::minmax(before.alignment, buffer.alignment);
      if (before.banks & buffer.banks && coarser % finer == 0 && random.fraction() < glue) {
        tail = {before.chain, before.banks & buffer.banks, coarser};
        tails.erase(match);
      }
    }
    if (tail.chain == count(chains)) chains.emplace_back();
    chains[tail.chain].push_back(index);
    tails.emplace(std::pair(buffer.dies, rects[0].size), tail);
  }
  return chains;
}

void add_obstacles(const Instance& instance, const AddressSpace& space, int buffer, int bank,
                   Bytes offset, int from, int to, std::vector<Obstacle>& obstacles) {
  for (const Rect& whole : instance.rects[buffer]) {
    Rect rect = in_units(whole, instance.unit, from, to);
    rect.offset += space.address(bank, offset);
    if (rect.from < rect.to) obstacles.push_back({rect, bank});
  }
}

Packing make_packing(const Instance& instance, const AddressSpace& space, std::vector<Chain> chains,
                     const Scope& scope, const Choices& choices, Effort& effort) {
  Packing packing;
  packing.instance = &instance, packing.space = &space;
  const int from = scope.from, to = scope.to;
  std::unordered_map<int, int> items;  // of the buffers with rules
  for (int item = 0; item < count(chains); ++item)
    if (instance.rules.concern(chains[item][0])) items[chains[item][0]] = item;
  std::vector<Obstacle> obstacles = scope.obstacles;
  std::stable_sort(obstacles.begin(), obstacles.end(),
                   [](auto& a, auto& b) { return a.rect.offset < b.rect.offset; });
  Barred barred;
  for (const Chain& chain : chains) {
    barred.clear();
    for (Rect rect : instance.rects[chain.front()]) {
      if (chain.size() > 1) rect.to = instance.buffers[chain.back()].to;
      rect = in_units(rect, instance.unit, from, to);
      if (rect.from >= rect.to) continue;
      packing.rects.push(rect);
      for (const Obstacle& obstacle : obstacles)
        if (obstacle.rect.meets(rect))
          barred.emplace_back(obstacle.rect.offset - rect.top() + 1,
                              obstacle.rect.top() - rect.offset - 1);
      effort.spend(200 + 4 * count(obstacles));
    }
    packing.rects.close();
    const bool ruled = instance.rules.concern(chain[0]);
    if (ruled)
      add_separations(instance, space, scope, chain[0], items, barred, packing.separations);
    else packing.separations.close();
    if (ruled || instance.rects[chain[0]].size() > 1) std::sort(barred.begin(), barred.end());
    const BankMask banks = ruled && choices.count(chain[0]) ? choices.at(chain[0]) : ~BankMask{0};
    for (int bank = 0; bank < instance.banks(); ++bank)
      if (banks >> bank & 1) add_windows(instance, space, chain, bank, barred, packing.windows);
    packing.windows.close();
  }
  packing.chains = std::move(chains);

  std::vector<Rect> all = packing.rects.values();
  const int own = count(all);
  for (const Obstacle& obstacle : obstacles) all.push_back(obstacle.rect);
  packing.sections = keep_maximal_sections(all, to - from + 1);
  std::copy(all.begin(), all.begin() + own, packing.rects.values().begin());
  for (int i = 0; i < count(obstacles); ++i) obstacles[i].rect = all[own + i];
  packing.obstacles = std::move(obstacles);
  effort.spend(2000 + 100 * count(all) + 2 * (to - from));
  return packing;
}

// In any plan, such an item can swap with all that lies under it. Those items then reach no
// higher than it did, which they may if none has a lower ceiling.
void ground_spanning_items(Packing& packing, Effort& effort) {
  struct Item {
    int from, to;
    Bytes ceiling;
    Window* window;
    Bytes whole_size;  // 0 unless it is one rectangle
  };
  std::vector<Item> items;
  for (int index = 0; index < packing.items(); ++index) {
    if (packing.rects[index].empty()) continue;
    const auto windows = packing.windows.edit(index);
    if (windows.size() != 1 || windows[0].step != 1 || windows[0].first != 0 ||
        packing.has_rules(index))
      return;
    Item item{packing.sections, 0, 0, windows.begin(), 0};
    for (const Rect& rect : packing.rects[index]) {
      if (rect.offset != 0) return;
      item.from = std::min(item.from, rect.from);
      item.to = std::max(item.to, rect.to);
      item.ceiling = std::max(item.ceiling, windows[0].last + rect.size);
    }
    if (packing.rects[index].size() == 1) item.whole_size = packing.rects[index][0].size;
    items.push_back(item);
  }
  std::stable_sort(items.begin(), items.end(), [](auto& a, auto& b) { return a.from < b.from; });

  using Cursor = std::vector<Item>::iterator;
  std::vector<std::pair<Cursor, Cursor>> pending{{items.begin(), items.end()}};
  while (!pending.empty()) {
    auto [first, end] = pending.back();
    pending.pop_back();
    effort.spend(10 * (end - first));
    for (Cursor last = first; first != end; first = last) {
      const int from = first->from;
      int to = first->to;
      Bytes floor = first->window->first, ceiling = kBeyond, lowest_last = kBeyond;
      for (; last != end && last->from < to; ++last) {
        to = std::max(to, last->to);
        ceiling = std::min(ceiling, last->ceiling);
        lowest_last = std::min(lowest_last, last->window->last);
      }
      Cursor rest = first;
      for (Cursor item = first; item != last && item->from == from; ++item) {
        const bool spans = item->to == to && item->whole_size > 0;
        if (!spans || item->ceiling > ceiling || floor + item->whole_size > lowest_last) continue;
        item->window->first = item->window->last = floor;
        floor += item->whole_size;
        std::iter_swap(item, rest++);
      }
      for (Cursor item = rest; item != last; ++item) item->window->first = floor;
      if (rest != first) pending.emplace_back(rest, last);
    }
  }
}

}  // namespace memplan
