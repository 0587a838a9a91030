// Checks and converts the arrays that cross the Python boundary. Only module.cpp includes this.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>

#include "bank_prices.hpp"
#include "first_fit.hpp"

namespace memplan {

namespace nb = nanobind;

template <class T>
using Column = nb::ndarray<const T, nb::ndim<1>, nb::device::cpu>;
using Ints = Column<std::int64_t>;
using Table = nb::ndarray<const std::int64_t, nb::shape<-1, 7>, nb::device::cpu>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

constexpr Bytes kMaxTotal = Bytes{1} << 61, kMaxAlignment = Bytes{1} << 30;

inline void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

inline bool within(std::int64_t value, std::int64_t low, std::int64_t high) {
  return low <= value && value <= high;
}

inline nb::ndarray<nb::numpy, std::int64_t, nb::ndim<1>> to_array(
    std::vector<std::int64_t> values) {
  auto* kept = new std::vector<std::int64_t>(std::move(values));
  nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<decltype(kept)>(p); });
  return {kept->data(), {kept->size()}, owner};
}

inline std::vector<Piece> read_pieces(const Ints& buffer, const Ints& lower, const Ints& upper,
                                      const Ints& offset, const Ints& size) {
  for (const Ints* column : {&lower, &upper, &offset, &size})
    require(column->size() == buffer.size(), "the pieces' columns differ in length");
  require(buffer.size() < (1 << 27), "too many pieces");
  std::vector<Piece> pieces(buffer.size());
  for (int i = 0; i < count(pieces); ++i) {
    pieces[i] = {buffer(i), lower(i), upper(i), offset(i), size(i)};
    require(buffer(i) >= (i ? buffer(i - 1) : 0), "the pieces are not sorted by buffer");
    require(lower(i) >= 0 && lower(i) < upper(i) && upper(i) <= kBeyond, "a bad lifetime");
    require(within(size(i), 1, kMaxTotal) && within(offset(i), 0, kMaxTotal - size(i)),
            "a bad window");
  }
  return pieces;
}

// A row for each rule: its kind, where 3 is a boundary; a buffer, and the start and size of the
// bytes in it; then the same for the other buffer, or the boundary's period.
inline Rules read_rules(const std::vector<Buffer>& buffers, const std::vector<Piece>& pieces,
                        const Table& table) {
  if (table.shape(0) == 0) return {};
  require(table.shape(0) < (1 << 27), "too many rules");
  std::vector<bool> has_piece(buffers.size());
  for (const Piece& piece : pieces) has_piece[piece.buffer] = true;
  std::vector<std::pair<int, Boundary>> boundaries;
  std::vector<std::pair<int, Link>> links;
  for (std::size_t i = 0; i < table.shape(0); ++i) {
    const std::int64_t kind = table(i, 0);
    require(within(kind, 0, 3), "a bad kind of rule");
    auto read = [&](int column) {
      const std::int64_t buffer = table(i, column), start = table(i, column + 1),
                         size = table(i, column + 2);
      require(within(buffer, 0, count(buffers) - 1) && within(start, 0, buffers[buffer].size) &&
                  within(size, 0, buffers[buffer].size - start),
              "a rule's bytes lie outside their buffer");
      require(has_piece[buffer] || buffers[buffer].size == 0, "a rule's buffer has no piece");
      require(size > 0 || kind < Link::kApart, "a rule is about no bytes");
      return std::tuple(int(buffer), start, size);
    };
    const auto [buffer, start, size] = read(1);
    if (kind == 3) {
      const Bytes period = table(i, 4), pin = buffers[buffer].pin;
      require(within(period, size, kMaxTotal) &&
                  (pin == kNone || (pin + start) % period + size <= period),
              "a bad boundary");
      boundaries.push_back({buffer, {start, size, period}});
      continue;
    }
    const auto [other, its_start, its_size] = read(4);
    require(other != buffer, "a rule within one buffer");
    Link link{Link::Kind(kind), other, count(links), 0, 0};
    if (kind == Link::kApart)
      link.low = its_start - start - size, link.high = its_start + its_size - start;
    links.push_back({buffer, link});
  }
  return {count(buffers), boundaries, links};
}

inline void make_instance(Instance* self, const Ints& size, const Ints& alignment, const Ints& pin,
                          const Column<BankMask>& banks, const Ints& piece_buffer,
                          const Ints& lower, const Ints& upper, const Ints& offset,
                          const Ints& piece_size, std::vector<Bytes> bank_alignments,
                          const Table& table) {
  require(within(count(bank_alignments), 1, 64), "a bad number of banks");
  for (Bytes each : bank_alignments) require(within(each, 1, kMaxAlignment), "a bad alignment");
  require(size.size() < (1 << 27) && alignment.size() == size.size() && pin.size() == size.size() &&
              banks.size() == size.size(),
          "the buffers' columns differ in length");
  std::vector<Buffer> buffers(size.size());
  Bytes total = 0;
  for (int i = 0; i < count(buffers); ++i) {
    buffers[i] = {size(i), alignment(i), pin(i), banks(i)};
    require(within(size(i), 0, kMaxTotal - total), "a bad size");
    total += size(i);
    require(within(alignment(i), 1, kMaxAlignment), "a bad alignment");
    require(banks(i) && banks(i) >> (count(bank_alignments) - 1) <= 1, "a bad set of banks");
    require(pin(i) == kNone || (within(pin(i), 0, kMaxTotal) && !(banks(i) & (banks(i) - 1)) &&
                                pin(i) % alignment(i) == 0 &&
                                pin(i) % bank_alignments[buffers[i].first_bank()] == 0),
            "a bad pin");
  }
  std::vector<Piece> pieces = read_pieces(piece_buffer, lower, upper, offset, piece_size);
  for (const Piece& piece : pieces)
    require(
        piece.buffer < count(buffers) && piece.offset + piece.size <= buffers[piece.buffer].size,
        "a piece lies outside its buffer");
  Rules rules = read_rules(buffers, pieces, table);
  new (self)
      Instance(std::move(buffers), std::move(pieces), std::move(bank_alignments), std::move(rules));
}

inline const Capacities& checked(const Instance& instance, const Capacities& capacities) {
  require(count(capacities) == instance.banks(), "one capacity for each bank is needed");
  for (Bytes each : capacities) require(within(each, 0, kBeyond - 1), "a bad capacity");
  return capacities;
}

inline std::vector<int> read_order(const Instance& instance, const Ints& order) {
  require(count(order) == instance.size(), "the order must list every buffer");
  std::vector<int> buffers;
  std::vector<bool> seen(instance.size());
  for (int i = 0; i < instance.size(); ++i) {
    require(within(order(i), 0, instance.size() - 1) && !seen[order(i)], "a bad order");
    seen[order(i)] = true;
    buffers.push_back(static_cast<int>(order(i)));
  }
  return buffers;
}

inline Plan read_hints(const Instance& instance, const Ints& bank, const Ints& offset) {
  require(bank.size() == offset.size() && (count(bank) == instance.size() || count(bank) == 0),
          "hints must list every buffer, or none");
  Plan hints(count(bank));
  for (int i = 0; i < count(bank); ++i) hints.bank[i] = bank(i), hints.offset[i] = offset(i);
  return hints;
}

// The engines stay within their arrays for any plan that passes this, overlapping or not.
inline Plan read_plan(const Instance& instance, const Ints& bank, const Ints& offset) {
  require(count(bank) == instance.size() && count(offset) == instance.size(),
          "the plan must list every buffer");
  Plan plan(instance.size());
  for (int i = 0; i < instance.size(); ++i) {
    const Buffer& buffer = instance.buffers[i];
    require(within(bank(i), 0, instance.banks() - 1) && buffer.allows(int(bank(i))), "a bad bank");
    require(within(offset(i), 0, kBeyond - 1 - buffer.size) &&
                offset(i) % instance.alignment(i, int(bank(i))) == 0 &&
                (buffer.pin == kNone || offset(i) == buffer.pin),
            "a bad offset");
    plan.bank[i] = bank(i), plan.offset[i] = offset(i);
  }
  return plan;
}

inline auto columns(Plan plan) {
  return std::pair(to_array(std::move(plan.bank)), to_array(std::move(plan.offset)));
}

inline auto columns(std::optional<Plan> plan) {
  return plan ? std::optional(columns(std::move(*plan))) : std::nullopt;
}

// Arrays can be made only under the GIL.
template <class Task>
auto without_gil(Task task) {
  nb::gil_scoped_release released;
  return task();
}

inline double checked(double value, double low, double high) {
  require(low <= value && value <= high, "a setting is out of range");
  return value;
}

// Any choice of banks must cost at most BankPrices::kMostCost.
inline std::vector<Bytes> read_weights(const Instance& instance, const Ints& weights,
                                       const std::vector<Bytes>& costs) {
  require(count(weights) == instance.size(), "one weight for each buffer is needed");
  require(count(costs) == instance.banks() && costs[0] >= 0 &&
              std::is_sorted(costs.begin(), costs.end()),
          "the banks' costs must ascend");
  Bytes left = BankPrices::kMostCost / std::max<Bytes>(costs.back(), 1);
  std::vector<Bytes> values;
  for (int i = 0; i < instance.size(); ++i) {
    require(within(weights(i), 0, left), "a bad weight");
    left -= values.emplace_back(weights(i));
  }
  return values;
}

// These engines rely on the order of a plan's buffers, so no two may overlap.
inline Plan read_valid_plan(const Instance& instance, const Ints& bank, const Ints& offset) {
  Plan plan = read_plan(instance, bank, offset);
  require(!collision(instance, plan, indices(instance.size())), "the plan's buffers overlap");
  require(keeps_rules(instance, plan), "the plan breaks a rule");
  return plan;
}

inline auto disjoint_columns(const Ints& buffer, const Ints& lower, const Ints& upper,
                             const Ints& offset, const Ints& size) {
  const std::vector<Piece> pieces = disjoint(read_pieces(buffer, lower, upper, offset, size));
  auto column = [&](std::int64_t Piece::* member) {
    std::vector<std::int64_t> values;
    for (const Piece& piece : pieces) values.push_back(piece.*member);
    return to_array(std::move(values));
  };
  return std::tuple(column(&Piece::buffer), column(&Piece::lower), column(&Piece::upper),
                    column(&Piece::offset), column(&Piece::size));
}

}  // namespace memplan
