#include "ejection.hpp"

#include "first_fit.hpp"

namespace memplan {
namespace {

constexpr int kMostEjecting = 15;  // buffers that may eject others, in one move
constexpr double kHeaviest = 1e7;
constexpr double kNever = 1e11, kSlight = 1e-12;  // beside prices near 1

// A bank that could hold every buffer at once needs no search: being left out stands for it.
// That does not hold where rules tie banks, as they must know which bank it is.
bool is_ample(const Instance& instance, Bytes capacity) {
  return capacity >= instance.horizon && !instance.rules.tie_banks();
}

Capacities without_ample_banks(const Instance& instance, Capacities capacities) {
  for (Bytes& capacity : capacities)
    if (is_ample(instance, capacity)) capacity = kNone;
  return capacities;
}

void normalise(std::vector<double>& weights, double sum, int members) {
  if (sum > 0)
    for (double& weight : weights) weight *= members / sum;
}

}  // namespace

Ejection::Ejection(const Instance& instance, const Capacities& capacities, const Plan& start,
                   const BankPrices* traffic, std::uint64_t seed, Effort& effort)
    : instance_(instance),
      capacities_(capacities),
      stacks_(instance, traffic ? without_ample_banks(instance, capacities) : capacities, start,
              effort),
      random_(seed),
      costs_(instance.banks()),
      out_costs_(instance.size(), 1),
      ranks_(instance.size(), 1),
      pricing_(traffic),
      positions_(instance.size(), kNone) {
  for (const Buffer& buffer : instance.buffers)
    weights_.push_back(static_cast<double>(buffer.size) * std::sqrt(buffer.to - buffer.from));
  if (traffic) price_traffic(*traffic);
  else normalise(weights_, std::accumulate(weights_.begin(), weights_.end(), 0.0), instance.size());
  for (int buffer = 0; buffer < instance.size(); ++buffer) list_wanting(buffer);
  effort.spend(1000 * std::int64_t{instance.size()});
}

void Ejection::price_traffic(const BankPrices& traffic) {
  for (int bank = 0; bank < instance_.banks(); ++bank)
    costs_[bank] = static_cast<double>(traffic.cost(bank));
  double stakes = 0;
  int choosers = 0;
  for (int index = 0; index < instance_.size(); ++index) {
    const Buffer& buffer = instance_.buffers[index];
    weights_[index] = static_cast<double>(traffic.weight(index));
    const double rate = weights_[index] / (1 + double(buffer.size) * (buffer.to - buffer.from));
    ranks_[index] = rate * rate;
    double& out = out_costs_[index] = 2 * costs_.back() + 1;
    for (int bank = buffer.last_bank(); bank >= 0; --bank)
      if (buffer.allows(bank) && is_ample(instance_, capacities_[bank])) out = costs_[bank];
    const double range = std::min(out, costs_[buffer.last_bank()]) - costs_[buffer.first_bank()];
    if (range * weights_[index] > 0) stakes += range * weights_[index], ++choosers;
  }
  normalise(weights_, stakes, choosers);
  // Even a buffer that nothing reads must not be left out.
  for (double& weight : weights_) weight = std::max(weight, kSlight / (1 + costs_.back()));
}

// What ejecting a placed buffer is likely to cost: it then goes to its next bank.
double Ejection::stake(int index) const {
  const Buffer& buffer = instance_.buffers[index];
  if (buffer.pin != kNone) return kNever;
  if (!pricing_) return weights_[index] + kSlight;
  for (int bank = stacks_.bank(index) + 1; bank <= buffer.last_bank(); ++bank)
    if (buffer.allows(bank)) return price(index, bank) - price(index) + kSlight;
  return 0.1;  // it may well find other room in its last bank
}

// Most buffers that want their best bank do not get it, so a move is given up early on that guess.
double Ejection::likely_gain(int index) const {
  const Buffer& buffer = instance_.buffers[index];
  const int first = buffer.first_bank();
  for (int bank = first + 1; pricing_ && bank <= buffer.last_bank(); ++bank)
    if (buffer.allows(bank))
      return std::max(0.0, regret(index) - 0.6 * (price(index, bank) - price(index, first)));
  return (pricing_ ? 1 : 0.7) * regret(index);
}

void Ejection::list_wanting(int buffer) {
  const bool wants = regret(buffer) > 0 && !instance_.rects[buffer].empty() &&
                     instance_.buffers[buffer].pin == kNone;
  int& position = positions_[buffer];
  if (wants && position == kNone) {
    position = count(wanting_);
    wanting_.push_back(buffer);
  } else if (!wants && position != kNone) {
    positions_[wanting_[position] = wanting_.back()] = position;
    wanting_.pop_back();
    position = kNone;
  }
}

std::optional<Plan> Ejection::run(double temperature, Effort& effort) {
  std::optional<Plan> best;
  // Copying the plan at each record would take quadratic time on a large problem.
  for (std::int64_t next_copy = 0; !wanting_.empty() && !effort.spent();) {
    move(temperature, effort);
    if (!pricing_ || total_ >= best_total_ - 1e-9 || effort.used() < next_copy) continue;
    best = placed(), best_total_ = total_;
    effort.spend(4 * std::int64_t{instance_.size()});
    next_copy = effort.used() + 40 * std::int64_t{instance_.size()};
  }
  if (pricing_ ? total_ < best_total_ - 1e-9 : wanting_.empty())
    best = placed(), best_total_ = total_;
  return best ? complete(*best, effort) : std::nullopt;
}

void Ejection::move(double temperature, Effort& effort) {
  loss_ = 0, freed_from_ = instance_.sections, freed_to_ = 0;
  ejected_.clear(), moved_.clear();
  effort.spend(300);
  int chosen = wanting_[random_.below(count(wanting_))];
  const int rival = pricing_ ? wanting_[random_.below(count(wanting_))] : chosen;
  if (ranks_[rival] > 1.5 * ranks_[chosen]) chosen = rival;
  const double most_loss = -0.7 * temperature * rough_log2(1 - random_.fraction());
  if (random_.fraction() < 0.5) {
    if (!shake(chosen, effort)) return stacks_.revert(effort);
  } else {
    const Spot spot = best_spot(chosen, kNever / 2, true, kNone, 0.5, effort);
    if (spot.bank == kNone) return;
    put(chosen, spot, effort);
  }
  if (refill(moved_.back(), most_loss, effort)) {
    stacks_.commit();
    total_ += loss_;
    for (int buffer : moved_) list_wanting(buffer);
  } else {
    stacks_.revert(effort);
  }
  if (!pricing_ && stacks_.bank(chosen) == kNone)
    weights_[chosen] = std::min(kHeaviest, 1.06 * weights_[chosen] + 0.05);
}

// Moves a buffer that is in the way of `near` to a place at random, and may eject a few more.
bool Ejection::shake(int near, Effort& effort) {
  auto any_bank = [&](int buffer) {
    int bank = kNone;
    for (int each = 0, choices = 0; each < instance_.banks(); ++each)
      if (instance_.buffers[buffer].allows(each) &&
          instance_.buffers[buffer].size <= stacks_.capacities()[each] &&
          costs_[each] <= out_costs_[buffer] && random_.below(++choices) == 0)
        bank = each;
    return bank;
  };
  int bank = any_bank(near);
  if (bank == kNone) return false;
  stacks_.find_bars(near, bank, bars_, effort);
  if (bars_.empty()) return false;
  const int buffer = bars_[random_.below(count(bars_))].buffer;
  if (buffer == near || instance_.buffers[buffer].pin != kNone) return false;
  take_out(buffer, effort);
  ejected_.clear();
  while (!pricing_ && random_.below(4) > 0) {
    const int other = bars_[random_.below(count(bars_))].buffer;
    if (stacks_.bank(other) != kNone && instance_.buffers[other].pin == kNone)
      take_out(other, effort);
  }

  if ((bank = any_bank(buffer)) == kNone) return false;
  stacks_.find_bars(buffer, bank, bars_, effort);
  const Bytes step = instance_.alignment(buffer, bank);
  const Bytes last = round_down(stacks_.capacities()[bank] - instance_.buffers[buffer].size, step);
  const int under = random_.below(count(bars_) + 1);
  const Bytes start = under < count(bars_) ? std::max<Bytes>(bars_[under].high, 0) : 0;
  const Bytes offset =
      instance_.rules.round_down(buffer, std::min(last, round_up(start, step)), step);
  if (offset < 0) return false;
  for (const Stacks::Bar& bar : bars_)
    if (bar.covers(offset) && instance_.buffers[bar.buffer].pin != kNone) return false;
  put(buffer, {bank, offset, 0, false}, effort);
  return true;
}

// Offers the room that is left to the ejected buffers and to others that want it, dearest first.
// Returns false as soon as the move must lose more than `most_loss`.
bool Ejection::refill(int keep, double most_loss, Effort& effort) {
  auto offer = [&](int buffer) {
    if (buffer != keep) ejected_.push_back(buffer);
  };
  auto waits = [&](int buffer) {
    const Buffer& own = instance_.buffers[buffer];
    return own.from < freed_to_ && freed_from_ < own.to &&
           std::find(moved_.begin(), moved_.end(), buffer) == moved_.end();
  };
  if (count(wanting_) < 400) {
    for (int buffer : wanting_)
      if (waits(buffer)) offer(buffer);
    effort.spend(4 * count(wanting_));
  } else if (freed_from_ < freed_to_) {
    for (int buffer : instance_.during(freed_from_, freed_to_, effort))
      if (positions_[buffer] != kNone && waits(buffer)) offer(buffer);
  }

  queue_.clear();
  double hope = 0;
  for (int ejections = kMostEjecting;;) {
    for (int buffer : ejected_) {
      const double likely = likely_gain(buffer), noise = pricing_ ? 4 : 2;
      hope += likely;
      queue_.emplace_back(regret(buffer) * ranks_[buffer] * (1 + noise * random_.fraction()),
                          buffer, likely);
      std::push_heap(queue_.begin(), queue_.end());
    }
    effort.spend(60 * count(ejected_));
    ejected_.clear();
    if (queue_.empty() || loss_ - hope > most_loss) return queue_.empty() && loss_ <= most_loss;
    std::pop_heap(queue_.begin(), queue_.end());
    const auto [priority, buffer, hoped] = queue_.back();
    queue_.pop_back();
    hope -= hoped;
    const Spot spot = best_spot(buffer, price(buffer), ejections > 0, keep, 0, effort);
    if (spot.bank == kNone) {
      if (pricing_ && stacks_.bank(buffer) == kNone && !has_refuge(buffer)) return false;
      continue;
    }
    ejections -= !spot.free;
    put(buffer, spot, effort);
  }
}

// The cheapest place below `limit`, in a bank that is cheaper than where the buffer is now.
Ejection::Spot Ejection::best_spot(int index, double limit, bool ejecting, int keep, double noise,
                                   Effort& effort) {
  const Buffer& buffer = instance_.buffers[index];
  Spot best{kNone, 0, std::min(limit, kNever / 2), false};
  for (int bank = 0, ties = 0; bank <= buffer.last_bank(); ++bank) {
    const Bytes last = stacks_.capacities()[bank] - buffer.size;
    const double own = price(index, bank);
    effort.spend(15);
    if (!buffer.allows(bank) || last < 0 || own >= price(index) || own > best.price) continue;
    if (!ejecting && !stacks_.may_fit(index, bank)) continue;
    stacks_.find_bars(index, bank, bars_, effort);
    rises_.clear(), falls_.clear();
    for (const Stacks::Bar& bar : bars_) {
      double price = bar.buffer == keep ? kNever : stake(bar.buffer);
      if (noise > 0) price *= 1 + noise * random_.fraction();
      const bool solid = bar.high - bar.low > 1;
      if (solid) rises_.emplace_back(bar.low, price);
      falls_.emplace_back(bar.high, solid ? price : 0);
    }
    std::sort(rises_.begin(), rises_.end());
    std::sort(falls_.begin(), falls_.end());
    effort.spend(75 * count(bars_));

    // Each offset to try rests on a buffer or on the floor.
    const Bytes step = instance_.alignment(index, bank);
    double blocked = 0;
    int blockers = 0;
    auto rise = rises_.begin(), fall = falls_.begin();
    auto resting = [&](Bytes floor) { return instance_.rules.round_up(index, floor, step, last); };
    for (Bytes offset = resting(0); offset <= last; offset = resting(fall->first)) {
      for (; rise != rises_.end() && rise->first < offset; ++rise)
        blocked += rise->second, ++blockers;
      for (; fall != falls_.end() && fall->first <= offset; ++fall)
        blocked -= fall->second, blockers -= fall->second > 0;
      if (blockers == 0) blocked = 0;
      if (ejecting || blockers == 0) {
        const double price = own + blocked;
        if (price < best.price) ties = 0;
        if ((price < best.price || (ties && price == best.price)) && random_.below(++ties) == 0)
          best = {bank, offset, price, blockers == 0};
      }
      if (fall == falls_.end()) break;
    }
  }
  return best;
}

void Ejection::put(int buffer, const Spot& spot, Effort& effort) {
  if (stacks_.bank(buffer) != kNone) take_out(buffer, effort), ejected_.pop_back();
  // Each one that goes lets others slide further, so the dearest may be able to stay.
  stacks_.find_bars(buffer, spot.bank, bars_, effort);
  blockers_.clear();
  for (const Stacks::Bar& bar : bars_)
    if (bar.covers(spot.offset)) blockers_.emplace_back(stake(bar.buffer), bar.buffer);
  std::sort(blockers_.begin(), blockers_.end());
  for (auto [price, other] : blockers_)
    if (stacks_.bank(other) != kNone && stacks_.bars(other, buffer, spot.bank, spot.offset))
      take_out(other, effort);
  loss_ += price(buffer, spot.bank) - price(buffer);
  stacks_.insert(buffer, spot.bank, spot.offset, effort);
  moved_.push_back(buffer);
}

void Ejection::take_out(int buffer, Effort& effort) {
  loss_ += price(buffer, kNone) - price(buffer);
  stacks_.remove(buffer, effort);
  ejected_.push_back(buffer), moved_.push_back(buffer);
  freed_from_ = std::min(freed_from_, instance_.buffers[buffer].from);
  freed_to_ = std::max(freed_to_, instance_.buffers[buffer].to);
}

Plan Ejection::placed() const {
  Plan plan(instance_.size());
  for (int buffer = 0; buffer < instance_.size(); ++buffer) {
    plan.bank[buffer] = stacks_.bank(buffer);
    const bool out = plan.bank[buffer] == kNone || instance_.rects[buffer].empty();
    plan.offset[buffer] = out ? kNone : stacks_.offset(buffer);
  }
  return plan;
}

std::optional<Plan> Ejection::complete(const Plan& partial, Effort& effort) const {
  std::vector<int> largest_first = indices(instance_.size());
  std::stable_sort(largest_first.begin(), largest_first.end(), [&](int a, int b) {
    return instance_.buffers[a].size > instance_.buffers[b].size;
  });
  effort.spend(200 * std::int64_t{instance_.size()});
  return effort.lend(kBeyond / 2, [&] {
    return first_fit(instance_, capacities_, largest_first, {}, partial, effort);
  });
}

}  // namespace memplan
