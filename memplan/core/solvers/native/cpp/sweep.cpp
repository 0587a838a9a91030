#include "sweep.hpp"

#include <tuple>

namespace memplan {
namespace {

// The rectangles of one bank that have not ended yet, by address.
class Blocks {
 public:
  int size() const { return count(blocks_); }

  void add(Span<const Rect> rects, Bytes offset) {
    for (Rect rect : rects) {
      rect.offset += offset;
      auto after = std::partition_point(blocks_.begin(), blocks_.end(), [&](const Rect& each) {
        return each.offset <= rect.offset;
      });
      blocks_.insert(after, rect);
    }
  }

  // Calls `visit(low, high, end of the block under it, end of the block over it)` for each range
  // that is free throughout the sections [from, to). `from` must not fall between calls.
  template <class Visit>
  void for_each_gap(int from, int to, Effort& effort, Visit visit) {
    blocks_.erase(std::remove_if(blocks_.begin(), blocks_.end(),
                                 [&](const Rect& each) { return each.to <= from; }),
                  blocks_.end());
    effort.spend(60 + 6 * std::int64_t{count(blocks_)});
    Bytes low = 0;
    int under = INT32_MAX;
    for (const Rect& block : blocks_) {
      if (block.from >= to) continue;
      if (low < block.offset) visit(low, block.offset, under, block.to);
      if (low < block.top()) low = block.top(), under = block.to;
    }
    visit(low, kBeyond, under, INT32_MAX);
  }

 private:
  std::vector<Rect> blocks_;
};

struct Place {
  Bytes excess = kBeyond;
  int outlasts = 0;  // by how many sections the buffer outlives its neighbour
  Bytes room = 0, offset = 0;
  bool operator<(const Place& other) const {
    return std::tie(excess, outlasts, room) < std::tie(other.excess, other.outlasts, other.room);
  }
};

Place best_place(const Instance& instance, int index, int bank, Bytes capacity, Blocks& blocks,
                 Effort& effort) {
  const Buffer& buffer = instance.buffers[index];
  const Bytes top = instance.rects[index].end()[-1].top();
  const Bytes step = std::max(instance.alignment(index, bank), instance.unit);
  Place best;
  blocks.for_each_gap(
      buffer.from, buffer.to, effort, [&](Bytes low, Bytes high, int under, int over) {
        const Bytes first = round_up(low, step),
                    last = std::min(high - top, capacity - buffer.size);
        if (first > high - top) return;
        const Bytes excess = std::max<Bytes>(0, first - last);
        best = std::min(best, {excess, std::max(0, buffer.to - under), last - first, first});
        if (excess > 0) return;
        const int outlasts = high >= capacity ? 0 : std::max(0, buffer.to - over);
        best = std::min(best, {0, outlasts, last - first, round_down(last, step)});
      });
  return best;
}

}  // namespace

std::optional<Plan> sweep(const Instance& instance, const Capacities& capacities,
                          std::uint64_t seed, Effort& effort) {
  Plan plan(instance.size());
  Random random(seed);
  std::vector<std::tuple<int, double, int>> order;
  std::vector<int> pinned;
  for (int index : instance.components.values()) {
    const Buffer& buffer = instance.buffers[index];
    plan.bank[index] = buffer.first_bank_with_room(capacities);
    plan.offset[index] = std::max<Bytes>(buffer.pin, 0);
    if (buffer.pin != kNone) pinned.push_back(index);
    else if (buffer.from < buffer.to)
      order.emplace_back(buffer.from, (buffer.from - buffer.to) * (1 + random.fraction()), index);
  }
  std::sort(order.begin(), order.end());
  effort.spend(80 * std::int64_t{instance.size()});

  std::vector<Blocks> blocks(instance.banks());
  auto pin = pinned.begin();
  for (auto [from, rank, index] : order) {
    const Buffer& buffer = instance.buffers[index];
    for (; pin != pinned.end() && instance.buffers[*pin].from < buffer.to; ++pin) {
      blocks[plan.bank[*pin]].add(instance.rects[*pin], plan.offset[*pin]);
      effort.spend(blocks[plan.bank[*pin]].size());
      if (effort.spent()) return std::nullopt;
    }
    for (int bank = 0; bank < instance.banks(); ++bank) {
      if (!buffer.allows(bank)) continue;
      const Place place = best_place(instance, index, bank, capacities[bank], blocks[bank], effort);
      if (place.excess > 0 && bank < buffer.last_bank()) continue;
      if (place.excess == kBeyond || effort.spent()) return std::nullopt;
      plan.bank[index] = bank, plan.offset[index] = place.offset;
      blocks[bank].add(instance.rects[index], place.offset);
      break;
    }
  }
  return plan;
}

}  // namespace memplan
