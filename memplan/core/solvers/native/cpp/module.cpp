// The Python boundary: checks every array, then releases the GIL for the real work.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "bank_search.hpp"
#include "ejection.hpp"
#include "first_fit.hpp"
#include "fitting.hpp"
#include "repair.hpp"
#include "skyline.hpp"
#include "stitching.hpp"
#include "sweep.hpp"

using namespace memplan;

NB_MODULE(_memplan_kernel, module) {
  // Engines in a cycle of Python objects may outlive the interpreter, which harms nothing.
  nb::set_leak_warnings(false);
  const auto exact = nb::arg().noconvert();

  nb::class_<Stop>(module, "Stop").def(nb::init<double>()).def("request", &Stop::request);

  nb::class_<Effort>(module, "Effort")
      .def(nb::init<std::int64_t, const Stop&>(), nb::keep_alive<1, 3>())
      .def_prop_ro("used", &Effort::used);

  nb::enum_<Verdict>(module, "Verdict")
      .value("unknown", Verdict::unknown)
      .value("fits", Verdict::fits)
      .value("impossible", Verdict::impossible);
  module.attr("ALL_PRUNING") = static_cast<unsigned>(kAllPruning);
  module.attr("ALL_BANK_PRUNING") = static_cast<unsigned>(BankSearch::kAllPruning);
  module.attr("MOST_COST") = BankPrices::kMostCost;
  module.attr("MOST_SEARCHED") = Fitting::kMostBuffers;

  nb::class_<Instance>(module, "Instance")
      .def("__init__", &make_instance, exact, exact, exact, exact, exact, exact, exact, exact,
           exact, nb::arg(), exact, WithoutGil())
      .def_ro("unit", &Instance::unit)
      .def_rw("keeps_handovers", &Instance::keeps_handovers)
      .def_ro("horizon", &Instance::horizon)
      .def("largest_component", &Instance::largest_component)
      .def("live_bound", &Instance::live_bound, WithoutGil())
      .def("make_potentials", &make_potentials, WithoutGil())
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
          "sink",
          [](const Instance& self, const Ints& bank, const Ints& offset, Effort& effort) {
            return columns(
                without_gil([&] { return sink(self, read_plan(self, bank, offset), effort); }));
          },
          exact, exact, nb::arg())
      .def(
          "highest_offsets",
          [](const Instance& self, const Ints& bank, const Ints& offset,
             const Capacities& capacities, Effort& effort) {
            return to_array(without_gil([&] {
              return highest_offsets(self, read_plan(self, bank, offset), checked(self, capacities),
                                     effort);
            }));
          },
          exact, exact, nb::arg(), nb::arg())
      .def(
          "refute_near_overflow",
          [](const Instance& self, const Capacities& capacities, const Ints& bank,
             const Ints& offset, int buffers, std::uint64_t seed, unsigned pruning,
             Effort& effort) {
            return refute_near_overflow(self, checked(self, capacities),
                                        read_plan(self, bank, offset), buffers,
                                        {seed, 0, pruning, nullptr}, effort);
          },
          nb::arg(), exact, exact, nb::arg(), nb::arg(), nb::arg(), nb::arg(), WithoutGil());

  nb::class_<Fitting>(module, "Fitting")
      .def(
          "__init__",
          [](Fitting* self, const Instance& instance, const Capacities& capacities,
             const Ints& bank, const Ints& offset, std::uint64_t seed, double glue,
             unsigned pruning, bool guided) {
            new (self)
                Fitting(instance, checked(instance, capacities), read_plan(instance, bank, offset),
                        {seed, checked(glue, 0, 1), pruning, nullptr}, guided);
          },
          nb::arg(), nb::arg(), exact, exact, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
          nb::keep_alive<1, 2>(), WithoutGil())
      .def("run", &Fitting::run, WithoutGil())
      .def_prop_ro("exhausted", &Fitting::exhausted)
      .def("plan", [](const Fitting& self) { return columns(self.plan()); });

  nb::class_<Skyline>(module, "Skyline")
      .def(
          "__init__",
          [](Skyline* self, const Instance& instance, std::uint64_t seed, Effort& effort) {
            require(!instance.rules.tie_banks(), "a skyline knows no rules between banks");
            new (self) Skyline(instance, seed, effort);
          },
          nb::keep_alive<1, 2>(), WithoutGil())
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
