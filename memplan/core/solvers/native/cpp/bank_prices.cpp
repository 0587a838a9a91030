#include "bank_prices.hpp"

namespace memplan {

BankPrices::BankPrices(const Instance& instance, Capacities capacities, std::vector<Bytes> weights,
                       std::vector<Bytes> costs)
    : instance_(instance),
      capacities_(std::move(capacities)),
      weights_(std::move(weights)),
      costs_(std::move(costs)),
      shifts_(instance.banks()),
      dearest_(instance.banks()),
      sums_(instance.banks()) {
  Bytes fullest = 0;
  for (Bytes load : instance.load(~BankMask{0})) fullest = std::max(fullest, load);
  for (int bank = 0; bank < instance.banks(); ++bank) {
    if (fullest <= room(bank)) continue;
    shifts_[bank] = std::max(0, highest_bit(room(bank) | 1) - 24);
    dearest_[bank] =
        8 * kMostCost / instance.banks() / instance.sections / ((room(bank) >> shifts_[bank]) + 1);
    sums_[bank].resize(instance.sections + 1);
  }
}

Bytes BankPrices::price(int buffer, int bank) const {
  Bytes sum = weights_[buffer] * costs_[bank];
  if (scarce(bank))
    for (const Rect& rect : instance_.rects[buffer])
      sum += (rect.size >> shifts_[bank]) * (sums_[bank][rect.to] - sums_[bank][rect.from]);
  return sum;
}

Bytes BankPrices::least_price(int buffer) const {
  Bytes least = kBeyond;
  for (int bank = 0; bank < instance_.banks(); ++bank)
    if (suits(buffer, bank)) least = std::min(least, price(buffer, bank));
  return least;
}

Bytes BankPrices::waste(int bank, int section, Bytes load) const {
  return ((room(bank) - load) >> shifts_[bank]) * (sums_[bank][section + 1] - sums_[bank][section]);
}

Bytes BankPrices::bound() const { return evaluate(nullptr); }

// `overloads` gets the lots by which the buffers' choices would overfill each bank and section.
Bytes BankPrices::evaluate(Table* overloads) const {
  Bytes sum = 0;
  for (int bank = 0; bank < instance_.banks(); ++bank) {
    if (!scarce(bank)) continue;
    const Bytes lots = room(bank) >> shifts_[bank];
    sum -= lots * sums_[bank].back();
    if (!overloads) continue;
    (*overloads)[bank].assign(instance_.sections + 1, 0);
    (*overloads)[bank][0] = -static_cast<double>(lots);
  }
  for (int buffer = 0; buffer < instance_.size(); ++buffer) {
    Bytes least = kBeyond;
    int choice = kNone;
    for (int bank = 0; bank < instance_.banks(); ++bank)
      if (const Bytes each = suits(buffer, bank) ? price(buffer, bank) : kBeyond; each < least)
        least = each, choice = bank;
    // Past the cost of every choice, the bound shows that there is no plan.
    if (choice == kNone || (sum += least) > kMostCost) return kBeyond;
    if (!overloads || !scarce(choice)) continue;
    for (const Rect& rect : instance_.rects[buffer]) {
      const double lots = static_cast<double>(rect.size >> shifts_[choice]);
      (*overloads)[choice][rect.from] += lots, (*overloads)[choice][rect.to] -= lots;
    }
  }
  if (overloads)
    for (auto& row : *overloads) std::partial_sum(row.begin(), row.end(), row.begin());
  return sum;
}

void BankPrices::set_prices(const Table& prices) {
  for (int bank = 0; bank < instance_.banks(); ++bank)
    for (int s = 0; scarce(bank) && s < instance_.sections; ++s) {
      const double price = std::min(prices[bank][s], static_cast<double>(dearest_[bank]));
      sums_[bank][s + 1] = sums_[bank][s] + std::min(static_cast<Bytes>(price), dearest_[bank]);
    }
}

// The volume algorithm: steps from the best prices so far, along an average of the overloads.
void BankPrices::improve(Bytes known, Effort& effort) {
  Table best(instance_.banks()), overloads = best;
  std::int64_t cells = 0;
  for (int bank = 0; bank < instance_.banks(); ++bank)
    for (int s = 0; scarce(bank) && s < instance_.sections; ++s, ++cells)
      best[bank].push_back(static_cast<double>(sums_[bank][s + 1] - sums_[bank][s]));
  auto for_each_cell = [&](auto visit) {
    for (int bank = 0; bank < instance_.banks(); ++bank)
      for (int s = 0; s < count(best[bank]); ++s) visit(bank, s);
  };
  Bytes highest = evaluate(&overloads);
  Table direction = overloads, trial = best;
  for (double pace = 0.2; pace > 1e-5 && highest < known && !effort.spent();) {
    effort.spend(8 * cells + 5 * std::int64_t{instance_.size()} * (1 + instance_.banks()) + 200);
    double length = 0;
    for_each_cell([&](int bank, int s) {
      const double change = direction[bank][s];
      if (change > 0 || best[bank][s] > 0) length += change * change;
    });
    if (length < 1e-12) break;
    const double step = pace * static_cast<double>(known - highest) / length;
    for_each_cell([&](int bank, int s) {
      trial[bank][s] = std::max(0.0, best[bank][s] + step * direction[bank][s]);
    });
    set_prices(trial);
    const Bytes value = evaluate(&overloads);
    if (value > highest) best = trial, highest = value, pace = std::min(2.0, pace * 1.1);
    else pace *= 0.98;
    const double weight = std::clamp(pace, 0.01, 0.1);
    for_each_cell([&](int bank, int s) {
      direction[bank][s] += weight * (overloads[bank][s] - direction[bank][s]);
    });
  }
  set_prices(best);
}

}  // namespace memplan
