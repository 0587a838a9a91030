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
    const Bytes first = base + round_up(start - base, step);
    last = base + round_down(last - base, step);
    if (first <= last) windows.push({first, last, step, bank});
  };
  for (auto [low, high] : barred) {
    if (low > end) break;
    add_up_to(low - 1);
    start = std::max(start, high + 1);
  }
  add_up_to(end);
}

}  // namespace

void Packing::write(const std::vector<Bytes>& addresses, const AddressSpace& space,
                    Plan& plan) const {
  for (int item = 0; item < items(); ++item) {
    const Window* window = windows[item].begin();
    while (window->last < addresses[item]) ++window;
    for (int buffer : chains[item]) {
      plan.bank[buffer] = window->bank;
      plan.offset[buffer] = space.offset(window->bank, addresses[item]);
    }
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
    if (glue == 0 || rects.size() != 1 || rects[0].offset != 0) {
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
                     std::vector<Obstacle> obstacles, int from, int to, Effort& effort) {
  Packing packing;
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
    if (instance.rects[chain.front()].size() > 1) std::sort(barred.begin(), barred.end());
    for (int bank = 0; bank < instance.banks(); ++bank)
      add_windows(instance, space, chain, bank, barred, packing.windows);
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
    if (windows.size() != 1 || windows[0].step != 1 || windows[0].first != 0) return;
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
