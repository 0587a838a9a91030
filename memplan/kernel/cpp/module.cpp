// The Python boundary: checks every array, then releases the GIL for the real work.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "bank_search.hpp"
#include "ejection.hpp"
#include "first_fit.hpp"
#include "fitting.hpp"
#include "repair.hpp"
#include "skyline.hpp"
#include "stitching.hpp"
#include "sweep.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace memplan;

namespace {

template <class T>
using Column = nb::ndarray<const T, nb::ndim<1>, nb::device::cpu>;
using Ints = Column<std::int64_t>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

constexpr Bytes kMaxTotal = Bytes{1} << 61, kMaxAlignment = Bytes{1} << 30;

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

bool within(std::int64_t value, std::int64_t low, std::int64_t high) {
  return low <= value && value <= high;
}

nb::ndarray<nb::numpy, std::int64_t, nb::ndim<1>> to_array(std::vector<std::int64_t> values) {
  auto* kept = new std::vector<std::int64_t>(std::move(values));
  nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<decltype(kept)>(p); });
  return {kept->data(), {kept->size()}, owner};
}

std::vector<Piece> read_pieces(const Ints& buffer, const Ints& lower, const Ints& upper,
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

void make_instance(Instance* self, const Ints& size, const Ints& alignment, const Ints& pin,
                   const Column<BankMask>& banks, const Ints& piece_buffer, const Ints& lower,
                   const Ints& upper, const Ints& offset, const Ints& piece_size,
                   std::vector<Bytes> bank_alignments) {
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
  new (self) Instance(std::move(buffers), std::move(pieces), std::move(bank_alignments));
}

const Capacities& checked(const Instance& instance, const Capacities& capacities) {
  require(count(capacities) == instance.banks(), "one capacity for each bank is needed");
  for (Bytes each : capacities) require(within(each, 0, kBeyond - 1), "a bad capacity");
  return capacities;
}

std::vector<int> read_order(const Instance& instance, const Ints& order) {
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

Plan read_hints(const Instance& instance, const Ints& bank, const Ints& offset) {
  require(bank.size() == offset.size() && (count(bank) == instance.size() || count(bank) == 0),
          "hints must list every buffer, or none");
  Plan hints(count(bank));
  for (int i = 0; i < count(bank); ++i) hints.bank[i] = bank(i), hints.offset[i] = offset(i);
  return hints;
}

// The engines stay within their arrays for any plan that passes this, overlapping or not.
Plan read_plan(const Instance& instance, const Ints& bank, const Ints& offset) {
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

auto columns(Plan plan) {
  return std::pair(to_array(std::move(plan.bank)), to_array(std::move(plan.offset)));
}

auto columns(std::optional<Plan> plan) {
  return plan ? std::optional(columns(std::move(*plan))) : std::nullopt;
}

// Arrays can be made only under the GIL.
template <class Task>
auto without_gil(Task task) {
  nb::gil_scoped_release released;
  return task();
}

double checked(double value, double low, double high) {
  require(low <= value && value <= high, "a setting is out of range");
  return value;
}

// Any choice of banks must cost at most BankPrices::kMostCost.
std::vector<Bytes> read_weights(const Instance& instance, const Ints& weights,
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
Plan read_valid_plan(const Instance& instance, const Ints& bank, const Ints& offset) {
  Plan plan = read_plan(instance, bank, offset);
  require(!collision(instance, plan, indices(instance.size())), "the plan's buffers overlap");
  return plan;
}

auto disjoint_columns(const Ints& buffer, const Ints& lower, const Ints& upper, const Ints& offset,
                      const Ints& size) {
  const std::vector<Piece> pieces = disjoint(read_pieces(buffer, lower, upper, offset, size));
  auto column = [&](std::int64_t Piece::* member) {
    std::vector<std::int64_t> values;
    for (const Piece& piece : pieces) values.push_back(piece.*member);
    return to_array(std::move(values));
  };
  return std::tuple(column(&Piece::buffer), column(&Piece::lower), column(&Piece::upper),
                    column(&Piece::offset), column(&Piece::size));
}

}  // namespace

NB_MODULE(_memplan_kernel, module) {
  const auto exact = nb::arg().noconvert();

  nb::class_<Stop>(module, "Stop").def(nb::init<double>()).def("request", &Stop::request);

  nb::class_<Effort>(module, "Effort")
      .def(nb::init<std::int64_t, const Stop&>(), nb::keep_alive<1, 3>())
      .def_prop_ro("used", &Effort::used);

  nb::enum_<Verdict>(module, "Verdict")
      .value("unknown", Verdict::unknown)
      .value("fits", Verdict::fits)
      .value("impossible", Verdict::impossible);
  module.attr("ALL_RULES") = static_cast<unsigned>(kAllRules);
  module.attr("ALL_BANK_RULES") = static_cast<unsigned>(BankSearch::kAllRules);
  module.attr("MOST_COST") = BankPrices::kMostCost;
  module.attr("MOST_SEARCHED") = Fitting::kMostBuffers;

  nb::class_<Instance>(module, "Instance")
      .def("__init__", &make_instance, exact, exact, exact, exact, exact, exact, exact, exact,
           exact, nb::arg(), WithoutGil())
      .def_ro("unit", &Instance::unit)
      .def_ro("horizon", &Instance::horizon)
      .def("largest_component", &Instance::largest_component)
      .def("live_bound", &Instance::live_bound, WithoutGil())
      .def("make_rulers", &make_rulers, WithoutGil())
      .def("suits_ejection", &Stacks::suits)
      .def("suits_stitching", &Stitching::suits)
      .def("suits_bank_search", &BankSearch::suits)
      .def("colliding_pins", &colliding_pins, WithoutGil())
      .def(
          "first_fit",
          [](const Instance& self, const Capacities& capacities, const Ints& order, bool best_fit,
             bool skip_last_bank, const Ints& hint_bank, const Ints& hint_offset, Effort& effort) {
            return columns(without_gil([&] {
              return first_fit(self, checked(self, capacities), read_order(self, order),
                               {best_fit, skip_last_bank}, read_hints(self, hint_bank, hint_offset),
                               effort);
            }));
          },
          nb::arg(), exact, nb::arg(), nb::arg(), exact, exact, nb::arg())
      .def("sweep",
           [](const Instance& self, const Capacities& capacities, std::uint64_t seed,
              Effort& effort) {
             return columns(
                 without_gil([&] { return sweep(self, checked(self, capacities), seed, effort); }));
           })
      .def(
          "refute_near_overflow",
          [](const Instance& self, const Capacities& capacities, const Ints& bank,
             const Ints& offset, int buffers, std::uint64_t seed, unsigned rules, Effort& effort) {
            return refute_near_overflow(self, checked(self, capacities),
                                        read_plan(self, bank, offset), buffers,
                                        {seed, 0, rules, nullptr}, effort);
          },
          nb::arg(), exact, exact, nb::arg(), nb::arg(), nb::arg(), nb::arg(), WithoutGil());

  nb::class_<Fitting>(module, "Fitting")
      .def(
          "__init__",
          [](Fitting* self, const Instance& instance, const Capacities& capacities,
             const Ints& bank, const Ints& offset, std::uint64_t seed, double glue, unsigned rules,
             bool guided) {
            new (self)
                Fitting(instance, checked(instance, capacities), read_plan(instance, bank, offset),
                        {seed, checked(glue, 0, 1), rules, nullptr}, guided);
          },
          nb::arg(), nb::arg(), exact, exact, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
          nb::keep_alive<1, 2>(), WithoutGil())
      .def("run", &Fitting::run, WithoutGil())
      .def_prop_ro("exhausted", &Fitting::exhausted)
      .def("plan", [](const Fitting& self) { return columns(self.plan()); });

  nb::class_<Skyline>(module, "Skyline")
      .def(nb::init<const Instance&, std::uint64_t, Effort&>(), nb::keep_alive<1, 2>(),
           WithoutGil())
      .def("run",
           [](Skyline& self, const Capacities& capacities, double size_power, Effort& effort) {
             return columns(without_gil([&] {
               return self.pass(checked(self.instance(), capacities), checked(size_power, -4, 4),
                                effort);
             }));
           })
      .def("reweigh", [](Skyline& self, double rate) { self.reweigh(checked(rate, 0, 100)); })
      .def("forget", &Skyline::forget);

  nb::class_<Repair>(module, "Repair")
      .def(nb::init<const Instance&, std::uint64_t>(), nb::keep_alive<1, 2>())
      .def(
          "run",
          [](Repair& self, const Capacities& capacities, const Ints& bank, const Ints& offset,
             Effort& effort) {
            return columns(without_gil([&] {
              Plan plan = read_plan(self.instance(), bank, offset);
              self.run(plan, checked(self.instance(), capacities), effort);
              return plan;
            }));
          },
          nb::arg(), exact, exact, nb::arg());

  nb::class_<Ejection>(module, "Ejection")
      .def(
          "__init__",
          [](Ejection* self, const Instance& instance, const Capacities& capacities,
             const Ints& bank, const Ints& offset, std::uint64_t seed, const BankPrices* prices,
             Effort& effort) {
            require(Stacks::suits(instance), "the lifetimes are too long");
            require(!prices || &prices->instance() == &instance, "the prices are another's");
            new (self) Ejection(instance, checked(instance, capacities),
                                read_valid_plan(instance, bank, offset), prices, seed, effort);
          },
          nb::arg(), nb::arg(), exact, exact, nb::arg(), nb::arg().none(), nb::arg(),
          nb::keep_alive<1, 2>(), WithoutGil())
      .def("run", [](Ejection& self, double temperature, Effort& effort) {
        return columns(without_gil([&] { return self.run(checked(temperature, 0, 1e6), effort); }));
      });

  nb::class_<Stitching>(module, "Stitching")
      .def(
          "__init__",
          [](Stitching* self, const Instance& instance, const Capacities& capacities,
             const Ints& bank, const Ints& offset, std::uint64_t seed, Effort& effort) {
            require(Stitching::suits(instance), "some buffer cannot slide");
            new (self)
                Stitching(instance, std::min(checked(instance, capacities)[0], instance.horizon),
                          read_valid_plan(instance, bank, offset), seed, effort);
          },
          nb::arg(), nb::arg(), exact, exact, nb::arg(), nb::arg(), nb::keep_alive<1, 2>(),
          WithoutGil())
      .def("run", &Stitching::run, WithoutGil())
      .def("plan", [](Stitching& self, Effort& effort) {
        return columns(without_gil([&] { return self.plan(effort); }));
      });

  nb::class_<BankPrices>(module, "BankPrices")
      .def(
          "__init__",
          [](BankPrices* self, const Instance& instance, const Capacities& capacities,
             const Ints& weights, const std::vector<Bytes>& costs) {
            new (self) BankPrices(instance, checked(instance, capacities),
                                  read_weights(instance, weights, costs), costs);
          },
          nb::arg(), nb::arg(), exact, nb::arg(), nb::keep_alive<1, 2>(), WithoutGil())
      .def(
          "improve",
          [](BankPrices& self, Bytes known, Effort& effort) {
            self.improve(std::clamp<Bytes>(known, 0, BankPrices::kMostCost), effort);
          },
          WithoutGil())
      .def("bound", &BankPrices::bound, WithoutGil());

  nb::class_<BankSearch>(module, "BankSearch")
      .def(nb::init<const BankPrices&, unsigned>(), nb::keep_alive<1, 2>(), WithoutGil())
      .def(
          "next",
          [](BankSearch& self, Bytes most, Effort& effort) {
            return self.next(std::clamp<Bytes>(most, kNone, BankPrices::kMostCost), effort);
          },
          WithoutGil())
      .def("banks", [](const BankSearch& self) { return to_array(self.banks()); })
      .def("bound", &BankSearch::bound);

  module.def("disjoint", &disjoint_columns, exact, exact, exact, exact, exact);
}
