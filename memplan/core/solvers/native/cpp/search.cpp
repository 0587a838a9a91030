#include "search.hpp"

namespace memplan {
namespace {

constexpr int kFailuresPerRestart = 100;
constexpr int kPushRounds = 3;  // items that wait for each other would push without end

// 1, 1, 2, 1, 1, 2, 4, ...
std::int64_t luby(std::int64_t index) {
  for (std::int64_t run = 1;; run = 2 * run + 1) {
    if (index == run) return (run + 1) / 2;
    if (index < run) return luby(index - run / 2);
  }
}

template <class T>
bool same(Span<const T> a, Span<const T> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

}  // namespace

Search::Search(const Packing& packing, const std::vector<Potential>& potentials, unsigned pruning,
               std::vector<Bytes> guide, std::uint64_t seed, Effort& effort)
    : packing_(packing),
      pruning_(pruning),
      load_(packing, effort),
      padding_(packing, potentials, effort),
      branching_(packing, padding_, std::move(guide), seed),
      nogoods_(packing.items()),
      wait_of_(packing.items(), kNone),
      accused_(packing.items()) {
  for (int item = 0; item < packing.items(); ++item) {
    levels_.push_back(packing.windows[item][0].first);
    placed_.push_back(packing.rects[item].empty());
    unplaced_ += !placed_.back();
  }
  root_levels_ = levels_;
  find_neighbours(effort);
  if (pruning & kTwins) order_twins();
}

void Search::find_neighbours(Effort& effort) {
  std::vector<std::pair<Bytes, Bytes>> clashes;  // open ranges of other's address less item's
  for (int item = 0; item < packing_.items(); ++item) {
    const int from = branching_.from(item), to = branching_.to(item);
    const auto separations = packing_.separations[item];
    const Separation* separation = separations.begin();
    for (int other = 0; other < packing_.items(); ++other) {
      auto separated = [&] {
        return separation != separations.end() && separation->other == other;
      };
      const bool meets =
          other != item && branching_.from(other) < to && branching_.to(other) > from;
      if (!meets && !separated()) continue;
      clashes.clear();
      for (; separated(); ++separation) clashes.emplace_back(separation->low, separation->high);
      for (const Rect& own : packing_.rects[item])
        for (const Rect& its : packing_.rects[other])
          if (own.meets(its)) clashes.emplace_back(own.offset - its.top(), own.top() - its.offset);
      effort.spend(20 +
                   2 * count(packing_.rects[item]) * std::int64_t{count(packing_.rects[other])});
      if (clashes.empty()) continue;
      if (count(clashes) > 1) std::sort(clashes.begin(), clashes.end());
      auto [low, high] = clashes[0];
      for (auto [next_low, next_high] : clashes) {
        if (next_low >= high) exact_ = false;
        high = std::max(high, next_high);
      }
      if (low >= 0 || high <= 0) exact_ = false;
      neighbours_.push({other, high, -low});
    }
    neighbours_.close();
    effort.spend(2 * packing_.items());
  }
}

void Search::order_twins() {
  for (int item = 0; item < packing_.items(); ++item) {
    const Neighbour* twin = nullptr;
    for (const Neighbour& other : neighbours_[item])
      if (other.item < item && same(packing_.rects[item], packing_.rects[other.item]) &&
          same(packing_.windows[item], packing_.windows[other.item]))
        twin = packing_.has_rules(other.item) ? twin : &other;
    if (!twin || packing_.has_rules(item)) continue;
    wait_of_[item] = count(waits_);
    waits_.push_back({item, 0, 0, count(supports_), count(supports_) + 1});
    supports_.push_back({twin->item, kBeyond, twin->under});
  }
}

Verdict Search::run(Effort& effort) {
  while (unplaced_ > 0 || !consistent_) {
    if (effort.spent()) return Verdict::unknown;
    if (!consistent_) {
      if (!learn(effort)) return Verdict::impossible;
      --failures_left_;
      consistent_ = propagate(effort);
    } else if (failures_left_ <= 0) {
      restart(effort);
      consistent_ = propagate(effort);
    } else {
      consistent_ = decide(effort) && propagate(effort);
    }
  }
  return Verdict::fits;
}

void Search::restart(Effort& effort) {
  effort.spend(10 * count(trail_));
  while (!trail_.empty()) undo();
  if (nogoods_.crowded()) nogoods_.thin_out(levels_, effort);
  branching_.restart(effort);
  load_.touch_all();
  failures_left_ = kFailuresPerRestart * luby(++restarts_);
}

bool Search::decide(Effort& effort) {
  const int item = branching_.choose(levels_, placed_, wait_of_, load_, effort);
  if (wait_of_[item] == kNone) return place(item, effort);
  accuse_deadlock(item);
  return false;
}

bool Search::place(int item, Effort& effort) {
  trail_.push_back({Change::placed, item, 0, 0});
  placed_[item] = true;
  --unplaced_;
  load_.remove(item);
  branching_.remove(item);
  const Bytes level = levels_[item];
  const auto neighbours = neighbours_[item];
  effort.spend(3 * (branching_.to(item) - branching_.from(item)) + 3 * count(neighbours));
  for (int index = 0; index < count(neighbours); ++index) {
    const int other = neighbours[index].item;
    if (placed_[other]) continue;
    if (const int wait = wait_of_[other]; wait != kNone)
      for (const Support& support : supports(waits_[wait]))
        if (support.item == item && level < support.level) {
          trail_.push_back({Change::ended_wait, other, 0, wait});
          wait_of_[other] = kNone;
        }
    const Bytes over = level + neighbours[index].over;
    if (over > levels_[other] && !raise(other, over, Change::lifted, index, effort)) return false;
  }
  return true;
}

bool Search::raise(int item, Bytes level, Change change, int cause, Effort& effort) {
  trail_.push_back({change, item, levels_[item], cause});
  levels_[item] = packing_.lowest(item, level);
  effort.spend(25);
  if (levels_[item] == kBeyond) {
    accuse(item, packing_.least_level(item, kBeyond));
    branching_.blame((branching_.from(item) + branching_.to(item)) / 2);
    return false;
  }
  load_.touch(branching_.from(item), branching_.to(item), levels_[item]);
  const auto nogood = nogoods_.violated(item, levels_, effort);
  for (const Literal& literal : nogood) accuse(literal.item, literal.level);
  return nogood.empty();
}

bool Search::propagate(Effort& effort) {
  if (pruning_ & kPushes && !push_waiting_items(effort)) return false;
  const auto [from, to] = load_.touched();
  int section = pruning_ & kLoadBound ? load_.check(levels_, placed_, literals_, effort) : kNone;
  if (section == kNone && pruning_ & kPadding)
    section = padding_.check(from, to, levels_, placed_, literals_, effort);
  if (section == kNone) return true;
  branching_.blame(section);
  for (const Literal& literal : literals_) accuse(literal.item, literal.level);
  return false;
}

bool Search::push_waiting_items(Effort& effort) {
  bool pushed = true;
  for (int round = 0; round < kPushRounds && pushed; ++round) {
    pushed = false;
    effort.spend(2 * count(waits_));
    for (int index = 0; index < count(waits_); ++index) {
      const Wait& wait = waits_[index];
      if (wait_of_[wait.item] != index) continue;
      Bytes level = kBeyond;
      for (const Support& support : supports(wait))
        if (levels_[support.item] < support.level)
          level = std::min(level, levels_[support.item] + support.under);
      effort.spend(8 + 3 * count(supports(wait)));
      if (level == kBeyond) {
        accuse_deadlock(wait.item);
        return false;
      }
      if (level <= levels_[wait.item]) continue;
      pushed = true;
      if (!raise(wait.item, level, Change::pushed, index, effort)) return false;
    }
  }
  return true;
}

void Search::accuse(int item, Bytes level) {
  if (level <= root_levels_[item]) return;
  if (!accused_[item]) culprits_.push_back(item);
  accused_[item] = std::max(accused_[item], level);
}

// Why the waiting item is at `level` or more: each support is ruled out, or is high enough.
void Search::accuse_wait(const Wait& wait, Bytes level) {
  for (const Literal& condition : conditions(wait)) accuse(condition.item, condition.level);
  for (const Support& support : supports(wait))
    accuse(support.item, std::min(support.level, level - support.under));
}

// Every support that is left to this item waits too, so none of them can be the lowest.
void Search::accuse_deadlock(int item) {
  std::vector<int> waiting{item};
  for (int next = 0; next < count(waiting); ++next) {
    const Wait& wait = waits_[wait_of_[waiting[next]]];
    for (const Literal& condition : conditions(wait)) accuse(condition.item, condition.level);
    for (const Support& support : supports(wait)) {
      if (levels_[support.item] >= support.level) accuse(support.item, support.level);
      else if (std::find(waiting.begin(), waiting.end(), support.item) == waiting.end())
        waiting.push_back(support.item);
    }
  }
}

bool Search::learn(Effort& effort) {
  branching_.remember(levels_, placed_, unplaced_);
  load_.forget_touches();
  lifted_.clear();
  while (!trail_.empty()) {
    const Event event = trail_.back();
    const bool rose = event.change == Change::lifted || event.change == Change::pushed;
    if (rose && accused_[event.item] > event.old_level) {
      const Bytes level = packing_.least_level(event.item, std::exchange(accused_[event.item], 0));
      // Until the decision is known, `under` holds the neighbour's index.
      if (event.change == Change::lifted) lifted_.push_back({event.item, level, event.cause});
      else accuse_wait(waits_[event.cause], level), effort.spend(150);
    }
    undo();
    effort.spend(10);
    if (event.change != Change::placed || lifted_.empty()) continue;
    Bytes own_level = 0;
    for (Support& support : lifted_) {
      const Neighbour& neighbour = neighbours_[event.item][static_cast<int>(support.under)];
      own_level = std::max(own_level, support.level - neighbour.over);
      support.under = neighbour.under;
    }
    begin_wait(event.item, own_level, effort);
    return true;
  }
  return false;
}

// From `own_level` up, the item would lift all of `lifted_` into the nogood.
void Search::begin_wait(int item, Bytes own_level, Effort& effort) {
  Wait wait{item, count(conditions_), 0, count(supports_), 0};
  literals_.clear();
  for (const Support& support : lifted_) literals_.push_back({support.item, support.level});
  for (int culprit : culprits_) {
    if (!accused_[culprit]) continue;
    literals_.push_back({culprit, std::exchange(accused_[culprit], 0)});
    conditions_.push_back(literals_.back());
  }
  culprits_.clear();
  if (pruning_ & kNogoods) nogoods_.add(literals_);
  effort.spend(100 + 15 * count(literals_));

  conditions_.push_back({item, own_level});
  supports_.insert(supports_.end(), lifted_.begin(), lifted_.end());
  wait.last_condition = count(conditions_);
  wait.last_support = count(supports_);
  wait_of_[item] = count(waits_);
  waits_.push_back(wait);
  trail_.push_back({Change::began_wait, item, 0, 0});
}

void Search::undo() {
  const Event event = trail_.back();
  trail_.pop_back();
  switch (event.change) {
    case Change::placed:
      placed_[event.item] = false;
      ++unplaced_;
      load_.restore(event.item);
      branching_.restore(event.item);
      break;
    case Change::lifted:
    case Change::pushed:
      levels_[event.item] = event.old_level;
      break;
    case Change::began_wait:
      wait_of_[event.item] = kNone;
      conditions_.resize(waits_.back().first_condition);
      supports_.resize(waits_.back().first_support);
      waits_.pop_back();
      break;
    case Change::ended_wait:
      wait_of_[event.item] = event.cause;
      break;
  }
}

}  // namespace memplan
