// Local search over partial plans: a buffer pushes its way in, and those that it ejects move on.
//
// Each buffer has a price in each bank, and a higher one for being left out. A move is kept or
// undone by the rule of simulated annealing on the sum of the prices.
#pragma once

#include <optional>
#include <tuple>

#include "bank_prices.hpp"
#include "stacks.hpp"

namespace memplan {

class Ejection {
 public:
  // With `traffic`, it looks for the least cost, from a `start` within the capacities. Without,
  // it looks for any plan within them, and a buffer grows dearer while it stays out.
  Ejection(const Instance& instance, const Capacities& capacities, const Plan& start,
           const BankPrices* traffic, std::uint64_t seed, Effort& effort);

  // Goes on until no buffer could be cheaper or the effort is spent. Returns a plan if it found a
  // better one than before. A `temperature` of 1 is what an average buffer has at stake.
  std::optional<Plan> run(double temperature, Effort& effort);

 private:
  struct Spot {
    int bank = kNone;
    Bytes offset = 0;
    double price = 0;  // in that bank, with the stakes of the buffers to eject
    bool free = false;
  };

  void price_traffic(const BankPrices& traffic);
  double price(int buffer, int bank) const {
    return weights_[buffer] * (bank == kNone ? out_costs_[buffer] : costs_[bank]);
  }
  double price(int buffer) const { return price(buffer, stacks_.bank(buffer)); }
  // What the buffer could still save.
  double regret(int buffer) const {
    return price(buffer) - price(buffer, instance_.buffers[buffer].first_bank());
  }
  // Whether being left out stands for a place in a bank that has room for everything.
  bool has_refuge(int buffer) const { return out_costs_[buffer] <= costs_.back(); }
  double stake(int buffer) const;
  double likely_gain(int buffer) const;
  void list_wanting(int buffer);

  void move(double temperature, Effort& effort);
  bool shake(int near, Effort& effort);
  bool refill(int keep, double most_loss, Effort& effort);
  Spot best_spot(int buffer, double limit, bool ejecting, int keep, double noise, Effort& effort);
  void put(int buffer, const Spot& spot, Effort& effort);
  void take_out(int buffer, Effort& effort);

  Plan placed() const;
  std::optional<Plan> complete(const Plan& partial, Effort& effort) const;

  const Instance& instance_;
  Capacities capacities_;
  Stacks stacks_;
  Random random_;
  std::vector<double> costs_;                // by bank
  std::vector<double> weights_, out_costs_;  // by buffer
  std::vector<double> ranks_;                // by buffer: those with more are offered room first
  bool pricing_;                             // of traffic; else only a whole plan counts
  std::vector<int> wanting_, positions_;     // the buffers with a regret, and where each is listed
  double total_ = 0, best_total_ = 0;

  // What one move has done so far.
  double loss_ = 0;
  int freed_from_ = 0, freed_to_ = 0;
  std::vector<int> ejected_, moved_;
  std::vector<std::tuple<double, int, double>> queue_;  // priority, buffer, likely gain
  std::vector<Stacks::Bar> bars_;
  std::vector<std::pair<Bytes, double>> rises_, falls_;
  std::vector<std::pair<double, int>> blockers_;
};

}  // namespace memplan
