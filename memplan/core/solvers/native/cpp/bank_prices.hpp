// A lower bound on the cost of traffic, from a price on the room of each bank in each section.
//
// If room were sold and not limited, each buffer would take the bank where its traffic and its
// room cost least. That sum, less the price of all the room that there is, is below any plan's
// cost.
#pragma once

#include "instance.hpp"

namespace memplan {

class BankPrices {
 public:
  static constexpr Bytes kMostCost = Bytes{1} << 58;  // of any choice of banks

  // A buffer's traffic in a bank costs its weight times the bank's cost.
  BankPrices(const Instance& instance, Capacities capacities, std::vector<Bytes> weights,
             std::vector<Bytes> costs);

  // Searches for the prices that give the highest bound. `known` is the cost of some plan.
  void improve(Bytes known, Effort& effort);
  // kBeyond if some buffer is too large for all of its banks.
  Bytes bound() const;

  // A choice of banks costs at least `bound`, plus each buffer's `regret`, plus the `waste` of
  // each bank in each section. Neither is ever negative.
  Bytes regret(int buffer, int bank) const { return price(buffer, bank) - least_price(buffer); }
  Bytes waste(int bank, int section, Bytes load) const;

  const Instance& instance() const { return instance_; }
  Bytes weight(int buffer) const { return weights_[buffer]; }
  Bytes cost(int bank) const { return costs_[bank]; }
  bool suits(int buffer, int bank) const {
    const Buffer& own = instance_.buffers[buffer];
    return own.allows(bank) && own.size <= capacities_[bank];
  }
  Bytes room(int bank) const { return capacities_[bank] + instance_.most_padding; }
  // Whether more could be live in the bank than it has room for.
  bool scarce(int bank) const { return !sums_[bank].empty(); }

 private:
  using Table = std::vector<std::vector<double>>;  // by bank and section

  Bytes price(int buffer, int bank) const;
  Bytes least_price(int buffer) const;
  void set_prices(const Table& prices);
  Bytes evaluate(Table* overloads) const;

  const Instance& instance_;
  Capacities capacities_;
  std::vector<Bytes> weights_, costs_;
  std::vector<int> shifts_;               // by bank: room is priced in lots of 2^shift bytes
  std::vector<Bytes> dearest_;            // by bank: a limit on prices, so that no sum overflows
  std::vector<std::vector<Bytes>> sums_;  // by bank: the prices of all earlier sections
};

}  // namespace memplan
