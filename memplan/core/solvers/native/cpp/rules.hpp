// Rules between buffers. Python has already merged the buffers that must share an offset.
#pragma once

#include <functional>

#include "common.hpp"

namespace memplan {

// The `size` bytes from `start` on, within a buffer, must not cross a multiple of `period`.
struct Boundary {
  Bytes start, size, period;
};

// A rule between two buffers, as one of them sees it.
struct Link {
  enum Kind { kSameBank, kOtherBank, kApart };
  Kind kind;
  int other;
  int pair;         // numbers the rule; both buffers see the same
  Bytes low, high;  // apart: this offset less the other's must not lie strictly between these
  bool bars(Bytes distance) const { return kind == kApart && low < distance && distance < high; }
  // The banks that it leaves this buffer, if the other lies in one of `banks`.
  BankMask leaves(BankMask banks) const {
    if (kind == kSameBank) return banks;
    return kind == kOtherBank && !(banks & (banks - 1)) ? ~banks : ~BankMask{0};
  }
};

struct Location {
  int bank = kNone;  // for a buffer that has no place yet
  Bytes offset = 0;
};
using Locations = std::function<Location(int buffer)>;

class Rules {
 public:
  Rules() = default;
  // Each entry names its buffer. A link is given once, and is mirrored here.
  Rules(int buffers, const std::vector<std::pair<int, Boundary>>& boundaries,
        const std::vector<std::pair<int, Link>>& links);

  bool empty() const { return ruled_.empty(); }
  bool tie_banks() const { return tie_banks_; }
  int pairs() const { return count(links_.values()) / 2; }
  bool concern(int buffer) const { return !empty() && ruled_[buffer]; }
  Span<const Boundary> boundaries(int buffer) const {
    return empty() ? Span<const Boundary>{} : boundaries_[buffer];
  }
  Span<const Link> links(int buffer) const { return empty() ? Span<const Link>{} : links_[buffer]; }
  // Widens what each link bars to multiples of a step that divides all offsets.
  void pad(Bytes step);

  // The least multiple of `step` from `offset` on, at which the buffer crosses no boundary.
  // Gives up above `last`, and then returns more than that.
  Bytes round_up(int buffer, Bytes offset, Bytes step, Bytes last = kBeyond) const {
    offset = memplan::round_up(offset, step);
    return concern(buffer) ? rise(buffer, offset, step, last) : offset;
  }
  // The greatest such multiple up to `offset`, or a negative number.
  Bytes round_down(int buffer, Bytes offset, Bytes step) const {
    offset = memplan::round_down(offset, step);
    return concern(buffer) ? fall(buffer, offset, step) : offset;
  }
  // As `round_up`, and clear of the buffers in this bank that it must stay apart from.
  Bytes lowest(int buffer, Location from, Bytes step, const Locations& others,
               Effort& effort) const;

  // Takes from other buffers the banks that this one's choices rule out, and so on from them.
  // `banks_of` gives a pointer to a buffer's choices, or null to leave that buffer aside.
  template <class BanksOf>
  void narrow(int buffer, BanksOf banks_of) const {
    for (std::vector<int> changed{buffer}; !changed.empty();) {
      const int next = changed.back();
      changed.pop_back();
      for (const Link& link : links(next)) {
        BankMask* banks = banks_of(link.other);
        const BankMask left = link.leaves(*banks_of(next));
        if (banks && *banks & ~left) *banks &= left, changed.push_back(link.other);
      }
    }
  }

 private:
  Bytes rise(int buffer, Bytes offset, Bytes step, Bytes last) const;
  Bytes fall(int buffer, Bytes offset, Bytes step) const;

  std::vector<char> ruled_;  // by buffer; empty if there is no rule at all
  Lists<Boundary> boundaries_;
  Lists<Link> links_;
  bool tie_banks_ = false;
};

}  // namespace memplan
