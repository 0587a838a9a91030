#include "fitting.hpp"

namespace memplan {

Fitting::Fitting(const Instance& instance, Capacities capacities, Plan start, Tactics tactics,
                 bool guided)
    : instance_(instance),
      space_(instance, capacities),
      plan_(std::move(start)),
      tactics_(tactics),
      guided_(guided) {
  std::vector<std::pair<Bytes, int>> excesses;
  for (int component = 0; component < instance.components.size(); ++component) {
    Bytes most = 0;
    for (int buffer : instance.components[component]) {
      const Bytes excess = instance.excess(plan_, buffer, capacities);
      pin_overflows_ |= excess > 0 && instance.buffers[buffer].pin != kNone;
      most = std::max(most, excess);
    }
    if (most > 0) excesses.emplace_back(most, component);
  }
  std::sort(excesses.begin(), excesses.end());
  for (auto [excess, component] : excesses) {
    if (space_.usable() && count(instance.components[component]) <= kMostBuffers)
      overflowing_.push_back(component);
    else left_out_ = true;
  }
}

Verdict Fitting::run(Effort& effort) {
  if (pin_overflows_) return Verdict::impossible;
  effort.spend(5 * std::int64_t{instance_.size()});
  for (; !overflowing_.empty() && !exhausted_; overflowing_.pop_back(), attempt_.reset()) {
    const Verdict verdict = fit(overflowing_.back(), effort);
    if (verdict != Verdict::fits) return verdict;
  }
  exhausted_ |= left_out_;
  return exhausted_ ? Verdict::unknown : Verdict::fits;
}

Verdict Fitting::fit(int component, Effort& effort) {
  if (!attempt_) {
    const auto members = instance_.components[component];
    const int from = instance_.buffers[members[0]].from;
    int to = from;
    for (int buffer : members) to = std::max(to, instance_.buffers[buffer].to);
    tactics_.guide = guided_ ? &plan_ : nullptr;
    tactics_.banks = tactics_.glue > 0 ? &plan_ : nullptr;
    attempt_.emplace(instance_, space_,
                     scope_of(instance_, space_, {members.begin(), members.end()}, from, to),
                     tactics_, effort);
  }
  const Verdict verdict = attempt_->run(effort);
  if (verdict == Verdict::fits) attempt_->write(plan_);
  if (verdict != Verdict::impossible || !attempt_->restricted()) return verdict;
  exhausted_ = true;
  return Verdict::unknown;
}

bool refute_near_overflow(const Instance& instance, const Capacities& capacities, const Plan& plan,
                          int buffers, const Tactics& tactics, Effort& effort) {
  const AddressSpace space(instance, capacities);
  Random random(tactics.seed);
  int worst = kNone;
  for (int buffer = 0, ties = 0; buffer < instance.size(); ++buffer) {
    const Bytes excess = instance.excess(plan, buffer, capacities);
    if (excess <= 0) continue;
    if (instance.buffers[buffer].pin != kNone) return true;
    const Bytes most = worst == kNone ? 0 : instance.excess(plan, worst, capacities);
    if (excess > most) ties = 0;
    if (excess >= most && random.below(++ties) == 0) worst = buffer;
  }
  effort.spend(5 * std::int64_t{instance.size()});
  if (worst == kNone || instance.rects[worst].empty() || !space.usable()) return false;

  const Buffer& top = instance.buffers[worst];
  const int middle = top.from + random.below(top.to - top.from);
  std::vector<int> near;
  int from = 0, to = 0;
  for (int reach = 1; to - from < instance.sections; reach += 1 + reach / 3) {
    const int first = std::max(0, middle - reach),
              last = std::min(instance.sections, middle + reach);
    std::vector<int> wider = instance.during(first, last, effort);
    if (count(wider) > std::min(buffers, Fitting::kMostBuffers)) break;
    near.swap(wider), from = first, to = last;
  }
  if (near.empty()) return false;
  Attempt attempt(instance, space, scope_of(instance, space, near, from, to), tactics, effort);
  return attempt.run(effort) == Verdict::impossible && !attempt.restricted();
}

}  // namespace memplan
