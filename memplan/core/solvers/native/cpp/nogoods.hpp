// Sets of lower bounds that cannot all hold, learnt from failures.
#pragma once

#include "common.hpp"

namespace memplan {

// "The item's address is `level` or more."
struct Literal {
  int item;
  Bytes level;
};

// Each nogood watches one literal that is still false, so backtracking costs nothing.
class Nogoods {
 public:
  explicit Nogoods(int items) : watches_(items) {}

  // The first literal must be false.
  void add(const std::vector<Literal>& literals) {
    watches_[literals[0].item].push_back({literals[0].level, count(nogoods_)});
    nogoods_.push_back({count(literals_), count(literals), ++clock_});
    literals_.insert(literals_.end(), literals.begin(), literals.end());
  }

  // After `item` has risen: a nogood whose literals all hold, or an empty span.
  Span<const Literal> violated(int item, const std::vector<Bytes>& levels, Effort& effort) {
    auto& watches = watches_[item];
    effort.spend(count(watches));
    for (int i = 0; i < count(watches);) {
      if (watches[i].level > levels[item]) {
        ++i;
        continue;
      }
      Nogood& nogood = nogoods_[watches[i].nogood];
      const Span<const Literal> all = literals(nogood);
      const Literal* open = first_false(all, levels);
      effort.spend(30 + 2 * (open - all.begin()));
      if (open == all.end()) {
        nogood.last_used = clock_;
        return all;
      }
      watches_[open->item].push_back({open->level, watches[i].nogood});
      watches[i] = watches.back();
      watches.pop_back();
    }
    return {};
  }

  bool crowded() const { return count(nogoods_) >= kMostKept; }

  // Keeps the short and recently useful half. `levels` are those of the root.
  void thin_out(const std::vector<Bytes>& levels, Effort& effort) {
    auto cost = [&](const Nogood& each) { return (clock_ - each.last_used + 100) * each.length; };
    std::stable_sort(nogoods_.begin(), nogoods_.end(),
                     [&](auto& a, auto& b) { return cost(a) < cost(b); });
    nogoods_.resize(kMostKept / 2);
    for (auto& watches : watches_) watches.clear();
    std::vector<Literal> kept;
    for (int index = 0; index < count(nogoods_); ++index) {
      const Span<const Literal> all = literals(nogoods_[index]);
      const Literal* open = first_false(all, levels);
      if (open != all.end()) watches_[open->item].push_back({open->level, index});
      nogoods_[index].start = count(kept);
      kept.insert(kept.end(), all.begin(), all.end());
    }
    literals_.swap(kept);
    effort.spend(10 * std::int64_t{count(literals_)} + 100 * kMostKept);
  }

 private:
  static constexpr int kMostKept = 6000;
  struct Nogood {
    int start, length;
    std::int64_t last_used;
  };
  struct Watch {
    Bytes level;
    int nogood;
  };

  Span<const Literal> literals(const Nogood& nogood) const {
    return {literals_.data() + nogood.start, literals_.data() + nogood.start + nogood.length};
  }
  static const Literal* first_false(Span<const Literal> all, const std::vector<Bytes>& levels) {
    return std::find_if(all.begin(), all.end(), [&](auto& l) { return levels[l.item] < l.level; });
  }

  std::vector<Nogood> nogoods_;
  std::vector<Literal> literals_;
  std::vector<std::vector<Watch>> watches_;
  std::int64_t clock_ = 0;
};

}  // namespace memplan
