#include "handovers.hpp"

#include <bitset>
#include <tuple>

namespace memplan {
namespace {

constexpr int kMostOnOneSide = 5;  // among more, equal sums are mostly chance

}  // namespace

Handovers::Handovers(const Packing& packing, const std::vector<Bytes>& sizes, Effort& effort)
    : sizes_(sizes), sides_of_(packing.items(), {kNone, kNone}) {
  std::vector<std::tuple<int, int, int>> events;  // time, side, item
  for (int item = 0; item < packing.items(); ++item) {
    if (packing.rects[item].size() != 1) continue;
    events.emplace_back(packing.instance->buffers[packing.chains[item].back()].dies, 0, item);
    events.emplace_back(packing.instance->buffers[packing.chains[item].front()].born, 1, item);
  }
  std::sort(events.begin(), events.end());
  effort.spend(50 * count(events));
  std::array<std::vector<int>, 2> sides;
  for (int i = 0; i < count(events); ++i) {
    const auto [time, side, item] = events[i];
    sides[side].push_back(item);
    if (i + 1 < count(events) && std::get<0>(events[i + 1]) == time) continue;
    if (std::max(count(sides[0]), count(sides[1])) <= kMostOnOneSide) match(sides, effort);
    sides[0].clear(), sides[1].clear();
  }
}

// Takes sets of equal sums out of the two sides, those with the fewest items first.
void Handovers::match(std::array<std::vector<int>, 2>& sides, Effort& effort) {
  while (!sides[0].empty() && !sides[1].empty()) {
    Bytes sums[2][1 << kMostOnOneSide];
    for (int side : {0, 1}) {
      sums[side][0] = 0;
      for (int set = 1; set < 1 << count(sides[side]); ++set)
        sums[side][set] =
            sums[side][set ^ 1 << highest_bit(set)] + sizes_[sides[side][highest_bit(set)]];
    }
    effort.spend(40 + (1 << (count(sides[0]) + count(sides[1]))));
    auto items = [](int ending, int beginning) {
      return std::bitset<32>(ending << 16 | beginning).count();
    };
    int best[2] = {0, 0};
    for (int ending = 1; ending < 1 << count(sides[0]); ++ending)
      for (int beginning = 1; beginning < 1 << count(sides[1]); ++beginning)
        if (sums[0][ending] == sums[1][beginning] &&
            (!best[0] || items(ending, beginning) < items(best[0], best[1])))
          best[0] = ending, best[1] = beginning;
    if (!best[0]) return;
    totals_.push_back(sums[0][best[0]]);
    for (int side : {0, 1}) {
      for (int i = count(sides[side]) - 1; i >= 0; --i) {
        if (!(best[side] >> i & 1)) continue;
        sides_of_[sides[side][i]][side] = sides_.size();
        sides_.push(sides[side][i]);
        sides[side].erase(sides[side].begin() + i);
      }
      sides_.close();
    }
  }
}

int Handovers::kept(int item, const std::vector<Bytes>& levels,
                    const std::vector<char>& placed) const {
  int sum = 0;
  for (int own : sides_of_[item]) {
    if (own == kNone) continue;
    Bytes base = kBeyond, lowest_opposite = kBeyond;
    for (int side : {own, own ^ 1})
      for (int other : sides_[side]) {
        if (placed[other]) base = std::min(base, levels[other]);
        else if (side != own) lowest_opposite = std::min(lowest_opposite, levels[other]);
      }
    if (base == kBeyond) sum -= lowest_opposite > levels[item];
    else sum += levels[item] + sizes_[item] - base <= totals_[own / 2];
  }
  return sum;
}

}  // namespace memplan
