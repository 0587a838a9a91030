#include "branching.hpp"

namespace memplan {
namespace {

constexpr double kHandoverBonus = 6;  // 4 to 12 did alike on windows of long tight packings

}  // namespace

Branching::Branching(const Packing& packing, const PaddingBound& padding, std::vector<Bytes> guide,
                     std::uint64_t seed)
    : packing_(packing),
      padding_(padding),
      random_(seed),
      from_(packing.items(), packing.sections),
      to_(packing.items()),
      sizes_(packing.items()),
      starting_(packing.sections + 1),
      ending_(packing.sections + 1),
      covering_(packing.sections + 1),
      crossing_(packing.sections + 1),
      weights_(packing.sections, 1),
      priorities_(packing.items()),
      guide_(std::move(guide)),
      deepest_(packing.items(), kNone),
      fewest_unplaced_(packing.items()),
      candidate_changes_(packing.sections + 1) {
  for (int item = 0; item < packing.items(); ++item) {
    for (const Rect& rect : packing.rects[item]) {
      from_[item] = std::min(from_[item], rect.from);
      to_[item] = std::max(to_[item], rect.to);
      sizes_[item] = std::max(sizes_[item], rect.top());
    }
    if (packing.rects[item].empty()) continue;
    starting_[from_[item]].push_back(item);
    ending_[to_[item]].push_back(item);
  }
  reach_ = to_;
  for (int item = 0; item < packing.items(); ++item) {
    for (const Separation& separation : packing.separations[item])
      if (from_[separation.other] < packing.sections)
        reach_[item] = std::max(reach_[item], from_[separation.other] + 1);
    if (!packing.rects[item].empty()) restore(item);
  }
}

void Branching::change_cover(int item, int change) {
  const int from = from_[item], to = to_[item];
  for (int s = from; s < to; ++s) covering_[s] += change;
  for (int s = from + 1, reach = reach_[item]; s < reach; ++s) crossing_[s] += change;
}

void Branching::remember(const std::vector<Bytes>& levels, const std::vector<char>& placed,
                         int unplaced) {
  if (unplaced > fewest_unplaced_) return;
  fewest_unplaced_ = unplaced;
  for (int item = 0; item < packing_.items(); ++item)
    if (placed[item]) deepest_[item] = levels[item];
}

// No one order suits every problem, so each restart draws its own.
void Branching::restart(Effort& effort) {
  const double size_power = random_.fraction() * (random_.below(2) ? 0.4 : 2.0);
  if (packing_.instance->keeps_handovers && !handovers_)
    handovers_.emplace(packing_, sizes_, effort);
  const double noise = 1.5 * random_.fraction();
  const double flush_bonuses[] = {0, 1.5, 1.5, 6};
  flush_bonus_ = flush_bonuses[random_.below(4)];
  if (!padding_.empty()) {
    thrift_ = random_.scale(0.03, 1), trust_ = random_.scale(1.5, 8);
    margin_ = std::max(1, padding_.period() >> random_.below(4));
    loyalty_ = random_.below(4) ? 2 : 1000;
  }
  const int memory = random_.below(3);
  preferred_ = memory == 0 ? &deepest_ : memory == 1 && !guide_.empty() ? &guide_ : nullptr;
  for (int item = 0; item < packing_.items(); ++item) {
    if (packing_.rects[item].empty()) continue;
    const int last_bank = packing_.windows[item].end()[-1].bank;
    priorities_[item] = rough_log2(to_[item] - from_[item]) +
                        size_power * rough_log2(static_cast<double>(sizes_[item])) +
                        noise * random_.fraction() - 3.0 * last_bank;
  }
  effort.spend(40 * packing_.items());
}

int Branching::choose(const std::vector<Bytes>& levels, const std::vector<char>& placed,
                      const std::vector<int>& waits, const LoadBound& load, Effort& effort) {
  int hardest = kNone;
  for (int s = 0; s < packing_.sections; ++s)
    if (covering_[s] && (hardest == kNone || weights_[s] > weights_[hardest])) hardest = s;
  int from = hardest, to = hardest + 1;
  while (crossing_[from]) --from;
  while (crossing_[to]) ++to;
  effort.spend(200 + 3 * packing_.sections + 3 * packing_.items());

  Bytes level = kBeyond, floor = kBeyond;
  int waiting = kNone, spanning = kNone;
  candidates_.clear();
  for (int item = 0; item < packing_.items(); ++item) {
    if (placed[item] || from_[item] < from || to_[item] > to) continue;
    floor = std::min(floor, levels[item]);
    if (waits[item] != kNone) waiting = item;
    if (waits[item] != kNone || levels[item] - margin_ > level) continue;
    if (levels[item] + margin_ < level) candidates_.clear(), spanning = kNone;
    level = std::min(level, levels[item]);
    candidates_.push_back(item);
    if (from_[item] == from && to_[item] == to) spanning = item;
  }
  if (candidates_.empty()) return waiting;
  if (margin_ > 0) {
    auto too_high = [&](int item) { return levels[item] - margin_ > level; };
    candidates_.erase(std::remove_if(candidates_.begin(), candidates_.end(), too_high),
                      candidates_.end());
  } else if (spanning != kNone && level == floor && packing_.obstacles.empty()) {
    return spanning;
  }

  if (handovers_) {
    auto idle = [&](int item) { return handovers_->kept(item, levels, placed) <= 0; };
    if (!std::all_of(candidates_.begin(), candidates_.end(), idle))
      candidates_.erase(std::remove_if(candidates_.begin(), candidates_.end(), idle),
                        candidates_.end());
  }
  int section = tightest_section(from, to, level, load);
  // A stack whose padding is counted goes first, while its best fillers are still free.
  for (int item : candidates_)
    if (margin_ > 0 && from_[item] <= padding_.section() && padding_.section() < to_[item])
      section = padding_.section();
  int best = kNone;
  double most_appeal = 0;
  for (int item : candidates_) {
    if (section < from_[item] || section >= to_[item]) continue;
    double its_appeal = appeal(item, levels, placed);
    if (margin_ > 0)
      its_appeal += trust_ * padding_.favour(item, levels[item]) -
                    thrift_ * padding_.waste(item, level, levels[item]);
    if (best == kNone || its_appeal > most_appeal) best = item, most_appeal = its_appeal;
  }
  return best;
}

// The section with the fewest ways to go on, for its weight. Leaving a hole is one way.
int Branching::tightest_section(int from, int to, Bytes level, const LoadBound& load) {
  std::fill(candidate_changes_.begin() + from, candidate_changes_.begin() + to + 1, 0);
  for (int item : candidates_) ++candidate_changes_[from_[item]], --candidate_changes_[to_[item]];
  int best = kNone;
  double least = 0;
  for (int s = from, candidates = 0; s < to; ++s) {
    candidates += candidate_changes_[s];
    if (!candidates) continue;
    const double ways = (candidates + (load.room(s) > level)) / weights_[s];
    if (best == kNone || ways < least || (ways == least && load.room(s) < load.room(best)))
      best = s, least = ways;
  }
  return best;
}

double Branching::appeal(int item, const std::vector<Bytes>& levels,
                         const std::vector<char>& placed) const {
  double score = priorities_[item];
  if (preferred_ && (*preferred_)[item] == levels[item]) score += loyalty_;
  if (handovers_) score += kHandoverBonus * handovers_->kept(item, levels, placed);
  for (const auto* beside : {&ending_[from_[item]], &starting_[to_[item]]})
    for (int other : *beside)
      if (placed[other] && levels[other] + sizes_[other] == levels[item] + sizes_[item])
        score += flush_bonus_;
  return score;
}

}  // namespace memplan
