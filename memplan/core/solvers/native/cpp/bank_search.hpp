// Lists the choices of a bank for each buffer under which no bank is overfull, cheapest first.
//
// It chooses in time order. What the rest must cost depends only on the banks of the buffers that
// are still live, so that is remembered, and a narrow problem takes time in proportion to its
// length.
#pragma once

#include <string>
#include <unordered_map>

#include "bank_prices.hpp"

namespace memplan {

class BankSearch {
 public:
  // Each kind of pruning only saves work, so the tests turn them off in every combination.
  enum Pruning : unsigned { kPrices = 1, kMemory = 2, kAllPruning = 3 };

  // Whether few enough buffers are live at once for the search to be of use.
  static bool suits(const Instance& instance);

  // The prices must stay as they are.
  BankSearch(const BankPrices& prices, unsigned pruning);

  // Goes on to the next choice that costs at most `most`, which must not rise between calls.
  // False if the effort is spent first, or if there is none: then `bound` is above `most`.
  bool next(Bytes most, Effort& effort);
  const std::vector<std::int64_t>& banks() const { return banks_; }
  // No choice costs less, but for those that were listed before the last.
  Bytes bound() const { return bound_; }

 private:
  // The choice of one buffer's bank. Costs count from the prices' bound.
  struct Frame {
    Bytes spent;  // by the earlier choices
    Bytes rest;   // the least that this and the later ones can cost, of the banks tried so far
    BankMask untried;
    std::vector<int>
        live;  // the earlier buffers that have not ended, or whose bank is tied to a later one's
  };

  bool descend(Bytes spent, Effort& effort);
  void report(Bytes total);
  void end_round();
  bool overfills(int buffer) const;
  void add_load(int buffer, Bytes sign);
  std::string key() const;
  int section_at(int depth) const;

  const BankPrices& prices_;
  const Instance& instance_;
  unsigned pruning_;
  const std::vector<int>& order_;
  std::vector<int> depths_;  // by buffer: its place in `order_`
  std::vector<std::int64_t> banks_;
  std::vector<std::vector<Bytes>> loads_;  // by scarce bank and section
  std::vector<Frame> frames_;
  std::unordered_map<std::string, Bytes> memory_;

  // The first round finds the least cost. Each later one lists the choices that cost `bound_`.
  bool listing_ = false, begun_ = false;
  Bytes base_, bound_, limit_ = kBeyond - 1;
  Bytes beyond_ = kBeyond;  // the least that the choices which this round passes over can cost
};

}  // namespace memplan
