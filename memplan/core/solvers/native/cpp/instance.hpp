// A problem as the engines see it: time cut into sections, sizes padded where that loses nothing.
#pragma once

#include "pieces.hpp"
#include "potential.hpp"
#include "rules.hpp"

namespace memplan {

// Takes `size` bytes at `offset` within its buffer, in the sections [from, to).
struct Rect {
  int from, to;
  Bytes offset, size;
  Bytes top() const { return offset + size; }
  bool operator==(const Rect& other) const {
    return from == other.from && to == other.to && offset == other.offset && size == other.size;
  }
  bool meets(const Rect& other) const { return from < other.to && other.from < to; }
};

using Capacities = std::vector<Bytes>;

struct Buffer {
  Bytes size, alignment;
  Bytes pin;  // or kNone; a pinned buffer has one bank
  BankMask banks;
  int from = 0, to = 0;    // the sections that its rectangles span
  int born = 0, dies = 0;  // its first rectangle's times, ranked but not merged into sections
  bool allows(int bank) const { return (banks >> bank) & 1; }
  int first_bank() const { return highest_bit(banks & (~banks + 1)); }
  int last_bank() const { return highest_bit(banks); }
  // Or its last bank, if none has room.
  int first_bank_with_room(const Capacities& capacities) const {
    int bank = first_bank();
    while (bank < last_bank() && !(allows(bank) && size <= capacities[bank])) ++bank;
    return bank;
  }
};

struct Plan {
  std::vector<std::int64_t> bank;
  std::vector<Bytes> offset;
  explicit Plan(int buffers = 0) : bank(buffers), offset(buffers) {}
};

// Renumbers time so that each section is a maximal set of rectangles that are live together.
// Returns the number of sections.
int keep_maximal_sections(std::vector<Rect>& rects, int times);

class Instance {
 public:
  // `pieces` are sorted by buffer, and take some bytes for some time.
  // A buffer with a boundary, or that must stay apart from another, has a piece.
  // Throws std::overflow_error if the alignments could push an address past 2^62.
  Instance(std::vector<Buffer> all, std::vector<Piece> pieces, std::vector<Bytes> alignments,
           Rules given);

  int size() const { return count(buffers); }
  int banks() const { return count(bank_alignments); }
  Bytes alignment(int buffer, int bank) const {
    const Bytes own = buffers[buffer].alignment, banks_own = bank_alignments[bank];
    return banks_own == 1 ? own : std::lcm(own, banks_own);
  }
  // Whether local search may move the buffer up and down, and keep only its order among others.
  bool slides(int buffer) const {
    return buffers[buffer].pin == kNone && rects[buffer].size() == 1 &&
           (!rules.concern(buffer) || stacks_when_apart(buffer));
  }
  // The bytes live in each section, of the buffers that can go nowhere but into `mask`.
  std::vector<Bytes> load(BankMask mask) const;
  // A lower bound on the sum of the peaks of the banks in `mask`.
  Bytes live_bound(BankMask mask) const;
  int largest_component() const;
  // The buffers whose sections reach into [from, to).
  std::vector<int> during(int from, int to, Effort& effort) const;
  // How far the buffer ends above its bank's capacity.
  Bytes excess(const Plan& plan, int buffer, const Capacities& capacities) const {
    return plan.offset[buffer] + buffers[buffer].size - capacities[plan.bank[buffer]];
  }
  Capacities peaks(const Plan& plan) const;

  std::vector<Buffer> buffers;
  std::vector<Bytes> bank_alignments;
  Rules rules;
  Lists<Rect> rects;      // by buffer; those of one buffer do not overlap, and ascend by top
  Lists<int> components;  // no buffer meets, or has a rule with, one of another; in time order
  std::vector<Potential> potentials;  // see `make_potentials`
  bool keeps_handovers = false;       // whether the exact search tries those first; see Handovers
  int sections = 0;
  Bytes unit = 1;          // divides every rectangle, and every offset of some best plan
  Bytes most_padding = 0;  // how far a rectangle may reach past the end of its buffer
  Bytes horizon = 0;       // all the buffers fit below it, one on top of the other

 private:
  Bytes common_alignment(const std::vector<Piece>& pieces) const;
  void find_horizon(Bytes padding);
  Bytes room_to_clear_boundaries(int buffer, Bytes step) const;
  bool stacks_when_apart(int buffer) const;
  void find_unit();
  void find_components();

  static constexpr int kBlock = 64;
  std::vector<int> block_ends_;  // the latest end in each block of `components.values()`
};

}  // namespace memplan
