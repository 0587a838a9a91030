// One subproblem for the exact searches: do these items fit?
#pragma once

#include <unordered_map>

#include "instance.hpp"

namespace memplan {

// Lays the banks end to end, so that choosing an address chooses a bank too.
// Addresses count in the instance's unit.
class AddressSpace {
 public:
  AddressSpace(const Instance& instance, Capacities capacities);

  // False if the banks together are too large to address.
  bool usable() const { return usable_; }
  Bytes capacity(int bank) const { return capacities_[bank]; }
  Bytes base(int bank) const { return bases_[bank]; }
  Bytes address(int bank, Bytes offset) const { return bases_[bank] + offset / unit_; }
  Bytes offset(int bank, Bytes address) const { return (address - bases_[bank]) * unit_; }

 private:
  Capacities capacities_;
  std::vector<Bytes> bases_;
  Bytes unit_;
  bool usable_ = true;
};

// The addresses first, first + step, ..., last, all in one bank.
struct Window {
  Bytes first, last, step;
  int bank;
  bool has_boundaries;  // which leave out some of these, though not the first or the last
  bool operator==(const Window& other) const {
    return first == other.first && last == other.last && step == other.step;
  }
};

// Bytes that are taken before the search begins. `rect` counts in addresses.
struct Obstacle {
  Rect rect;
  int bank;
};

// Each kind of pruning only saves work, so the tests turn them off in every combination.
enum Pruning : unsigned {
  kLoadBound = 1,  // what must still go into a section fits above each level
  kTwins = 2,      // equal items keep their order
  kNogoods = 4,    // a failure is remembered
  kPushes = 8,     // an item that must wait for others starts above one of them
  kSpanning = 16,  // an item that is live throughout its component goes to the bottom
  kPadding = 32,   // kLoadBound again, with the padding that mixed alignments force
  kAllPruning = 63,
};

// Buffers that are tried at one address, each born as the last one dies.
using Chain = std::vector<int>;

// The buffers to place, around those that stay, in the sections [from, to).
struct Scope {
  std::vector<int> moving;
  std::vector<Obstacle> obstacles;
  int from, to;
  Locations staying;  // for the rules; one with a buffer that has no place here is left aside
};

// The banks that are left to some buffers. Any other buffer has all of its own.
using Choices = std::unordered_map<int, BankMask>;

// The address of the item `other`, less this item's, must not lie strictly between the two.
struct Separation {
  int other;
  Bytes low, high;
};

struct Packing {
  const Instance* instance = nullptr;
  const AddressSpace* space = nullptr;
  std::vector<Chain> chains;  // by item
  int sections = 0;
  Lists<Rect> rects;              // by item
  Lists<Window> windows;          // by item, ascending, and clear of the obstacles
  Lists<Separation> separations;  // by item, ascending by `other`
  std::vector<Obstacle> obstacles;

  int items() const { return count(chains); }
  bool has_rules(int item) const { return instance->rules.concern(chains[item][0]); }
  int bank(int item, Bytes address) const;

  // The item's least address from `level` on, or kBeyond.
  Bytes lowest(int item, Bytes level) const {
    for (const Window& window : windows[item]) {
      if (level <= window.first) return window.first;
      if (level <= window.last)
        return window.has_boundaries ? above(item, window, level)
               : window.step == 1    ? level
                                     : window.first + round_up(level - window.first, window.step);
    }
    return kBeyond;
  }

  // The item's greatest address up to `level`, or kNone.
  Bytes highest(int item, Bytes level) const {
    Bytes found = kNone;
    for (const Window& window : windows[item])
      if (level >= window.first)
        found = level >= window.last ? window.last : below(item, window, level);
    return found;
  }

  // The least level from which `lowest` gives `address` or more.
  Bytes least_level(int item, Bytes address) const {
    Bytes level = 0;
    for (const Window& window : windows[item]) {
      if (address <= window.first) break;
      if (address > window.last) level = window.last + 1;
      else if (window.step == 1 && !window.has_boundaries) return address;
      else return below(item, window, address - 1) + 1;
    }
    return level;
  }

  // Copies the items' addresses into the plan of the whole instance.
  void write(const std::vector<Bytes>& addresses, Plan& plan) const;

 private:
  // The item's nearest addresses to a level that lies in this window.
  Bytes above(int item, const Window& window, Bytes level) const;
  Bytes below(int item, const Window& window, Bytes level) const {
    return window.has_boundaries ? below_boundaries(item, window, level)
                                 : window.first + round_down(level - window.first, window.step);
  }
  Bytes below_boundaries(int item, const Window& window, Bytes level) const;
};

// A chain for each buffer. Two that are equal in size and meet end to end share one with
// probability `glue`: that often finds a plan sooner, but a failure then proves nothing.
std::vector<Chain> make_chains(const Instance& instance, const std::vector<int>& buffers,
                               double glue, Random& random);

// The packing of `chains`, which hold the moving buffers of the scope.
// Only what they take in its sections counts.
Packing make_packing(const Instance& instance, const AddressSpace& space, std::vector<Chain> chains,
                     const Scope& scope, const Choices& choices, Effort& effort);

// Adds what a buffer at this place takes in the sections [from, to).
void add_obstacles(const Instance& instance, const AddressSpace& space, int buffer, int bank,
                   Bytes offset, int from, int to, std::vector<Obstacle>& obstacles);

// Applies kSpanning, by narrowing windows. It does nothing unless every item has one plain window
// and no rule.
void ground_spanning_items(Packing& packing, Effort& effort);

enum class Verdict { unknown, fits, impossible };

}  // namespace memplan
