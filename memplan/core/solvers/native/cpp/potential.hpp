// A way to measure heights under which aligned buffers are as large as the padding that they force.
//
// Any measure that never falls as the address rises gives a bound: a buffer covers at least the
// least measure that it can at any aligned address, and the buffers of a stack cover disjoint
// ranges.
#pragma once

#include "common.hpp"

namespace memplan {

// A rectangle `size` high, which starts `offset` above a multiple of `step`.
struct Block {
  Bytes offset, size, step;
};

class Potential {
 public:
  static constexpr Bytes kMarksPerUnit = 1024;
  static constexpr Bytes kLongest = Bytes{1} << 50;  // so that marks cannot overflow

  // Finds the measure that makes this stack tallest, by linear programming.
  Potential(const std::vector<Block>& stack, Effort& effort);

  int period() const { return count(shifts_); }
  Bytes mark(Bytes address) const {
    const Bytes size = period();
    return address * kMarksPerUnit + shifts_[address - round_down(address, size)];
  }
  // The least that the block covers, wherever it lies.
  Bytes measure(const Block& block) const;
  // The least address whose mark is above this one.
  Bytes first_above(Bytes limit) const;
  // The share of the block that the cheapest fractional stack starts at this address.
  double favour(const Block& block, Bytes address) const;

 private:
  std::vector<Bytes> shifts_;  // by address modulo the period; the first is 0
  struct Favourite {
    Bytes size, step, start;
    double share;
  };
  std::vector<Favourite> favourites_;  // by size
};

}  // namespace memplan
