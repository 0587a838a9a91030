#include "potential.hpp"

namespace memplan {
namespace {

constexpr Bytes kLongestPeriod = 256;
constexpr double kTolerance = 1e-7;

// A multiple of as many of the steps as can be. The others count by what they share with it.
int period_of(const std::vector<Block>& stack) {
  Bytes period = 1;
  for (const Block& block : stack) {
    const Bytes wider = std::lcm(
        period, block.step > kLongestPeriod ? std::gcd(block.step, kLongestPeriod) : block.step);
    if (wider <= kLongestPeriod) period = wider;
  }
  return static_cast<int>(period);
}

// A stack is a walk through the addresses modulo the period: each block is one arc, chosen from
// those that its alignment allows, and each unit of padding is an arc of cost 1. This finds the
// cheapest fractional walk by the simplex method. Its dual values are the shifts of the potential.
//
// Row 0 is the cost. Each other residue has a row for its flow, and each block one for its choice.
class Walk {
 public:
  Walk(const std::vector<Block>& stack, int period)
      : period_(period), rows_(period + count(stack) + 1), inverse_(rows_ * rows_), values_(rows_) {
    Random random(0);
    for (int row = 0; row < rows_; ++row) {
      inverse_[row * rows_ + row] = 1;
      values_[row] = (row >= period) + 1e-5 * random.fraction();  // noise prevents cycling
    }
    for (int at = 0; at < period; ++at) {
      arcs_.push_back({at, (at + 1) % period, 0});
      if (at > 0) basis_.emplace_back(count(arcs_) - 1, at);
    }
    int row = period;
    for (const Block& block : stack) {
      basis_.emplace_back(count(arcs_), row);
      const int step = static_cast<int>(std::gcd<Bytes>(block.step, period));
      for (Bytes at = block.offset % step; at < period; at += step)
        arcs_.push_back({int(at), int((at + block.size) % period), row});
      ++row;
    }
    // The walk may end anywhere, so one more arc returns to the start at no cost.
    basis_.emplace_back(count(arcs_), row);
    for (int at = 0; at < period; ++at) arcs_.push_back({at, 0, row});
  }

  // Any stop leaves dual values that give a bound, if a weaker one.
  void solve(Effort& effort) {
    for (auto [arc, row] : basis_) pivot(column(arcs_[arc]), row, effort);
    for (int turn = 0; turn < 20 * rows_ && !effort.stopped(); ++turn) {
      const Arc* best = nullptr;
      double least = -kTolerance;
      for (const Arc& arc : arcs_)
        if (const double cost = entry(0, arc); cost < least) least = cost, best = &arc;
      effort.spend(2 * count(arcs_));
      if (!best) return;
      const std::vector<double> change = column(*best);
      int leaving = 0;
      for (int row = 1; row < rows_; ++row)
        if (change[row] > kTolerance &&
            (!leaving || values_[row] * change[leaving] < values_[leaving] * change[row]))
          leaving = row;
      if (!leaving) return;
      pivot(change, leaving, effort);
      basis_[leaving - 1].first = static_cast<int>(best - arcs_.data());
    }
  }

  // Calls `visit(block, start, share)` for each arc of a block that the walk takes.
  template <class Visit>
  void for_each_taken(Visit visit) const {
    for (auto [arc, row] : basis_)
      if (arcs_[arc].row > 0 && arcs_[arc].row < rows_ - 1 && values_[row] > 0.01)
        visit(arcs_[arc].row - period_, arcs_[arc].from, values_[row]);
  }

  double shift(int residue) const { return residue ? -inverse_[residue] : 0; }

 private:
  struct Arc {
    int from, to, row;  // row 0 for padding
  };

  double entry(int row, const Arc& arc) const {
    const double* line = &inverse_[row * rows_];
    return line[arc.row] + (arc.from ? line[arc.from] : 0) - (arc.to ? line[arc.to] : 0);
  }

  std::vector<double> column(const Arc& arc) const {
    std::vector<double> entries(rows_);
    for (int row = 0; row < rows_; ++row) entries[row] = entry(row, arc);
    return entries;
  }

  void pivot(const std::vector<double>& change, int leaving, Effort& effort) {
    double* source = &inverse_[leaving * rows_];
    for (int i = 0; i < rows_; ++i) source[i] /= change[leaving];
    values_[leaving] /= change[leaving];
    for (int row = 0; row < rows_; ++row) {
      const double factor = change[row];
      if (row == leaving || std::abs(factor) < 1e-11) continue;
      double* line = &inverse_[row * rows_];
      for (int i = 0; i < rows_; ++i) line[i] -= factor * source[i];
      values_[row] -= factor * values_[leaving];
      effort.spend(rows_ / 2);
    }
    effort.spend(10 * rows_);
  }

  int period_, rows_;
  std::vector<double> inverse_, values_;
  std::vector<Arc> arcs_;
  std::vector<std::pair<int, int>> basis_;  // an arc for each row from 1
};

}  // namespace

Potential::Potential(const std::vector<Block>& stack, Effort& effort) : shifts_(period_of(stack)) {
  Walk walk(stack, period());
  walk.solve(effort);
  walk.for_each_taken([&](int block, int start, double share) {
    favourites_.push_back({stack[block].size, stack[block].step, start, share});
  });
  std::stable_sort(favourites_.begin(), favourites_.end(),
                   [](auto& a, auto& b) { return a.size < b.size; });
  // In whole numbers the marks must never fall, whatever errors the simplex method has made.
  for (int at = 1; at < period(); ++at) {
    const Bytes least = shifts_[at - 1] - kMarksPerUnit, most = (period() - at) * kMarksPerUnit;
    const double wanted = walk.shift(at) * kMarksPerUnit + 0.5;
    shifts_[at] = wanted >= most ? most : wanted > least ? Bytes(std::floor(wanted)) : least;
  }
}

Bytes Potential::measure(const Block& block) const {
  const Bytes step = std::gcd<Bytes>(block.step, period());
  Bytes least = kBeyond;
  for (Bytes at = block.offset % step; at < period(); at += step)
    least = std::min(least, mark(at + block.size) - mark(at));
  return least;
}

double Potential::favour(const Block& block, Bytes address) const {
  auto each = std::partition_point(favourites_.begin(), favourites_.end(),
                                   [&](const Favourite& other) { return other.size < block.size; });
  for (; each != favourites_.end() && each->size == block.size; ++each)
    if (each->step == block.step && each->start == address % period()) return each->share;
  return 0;
}

Bytes Potential::first_above(Bytes limit) const {
  if (limit < 0) return 0;
  Bytes low = round_down(limit / kMarksPerUnit, period()), high = low + period();
  while (high - low > 1) {
    const Bytes middle = low + (high - low) / 2;
    (mark(middle) > limit ? high : low) = middle;
  }
  return high;
}

}  // namespace memplan
