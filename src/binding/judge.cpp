// The error model and the trial.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <stdexcept>

#include "binding/allowance.h"
#include "binding/dlpack.h"
#include "binding/slabs.h"
#include "binding/topics.h"
#include "core/judge/distribution.h"
#include "core/judge/trial.h"

namespace assay::binding {
namespace {

namespace nb = nanobind;
using numeric::DType;

constexpr std::size_t kSumsWidth = sizeof(numeric::Sums) / sizeof(double);
using SumsRow = std::array<double, kSumsWidth>;

// Python handles it whole, so that no threshold can be read or set there.
struct Disturbance {
  numeric::Noise noise;
};

std::optional<Disturbance> as_disturbance(const std::optional<numeric::Noise>& noise) {
  return noise ? std::optional(Disturbance{*noise}) : std::nullopt;
}

std::optional<numeric::Tensor> borrow_if_any(nb::handle capsule) {
  return capsule.is_none() ? std::nullopt : std::optional(borrow(capsule));
}

numeric::Sums* row_of(nb::handle table, std::int64_t row) {
  const numeric::Tensor rows = borrow(table);
  if (rows.dtype != DType::kFloat64 || row < 0 || (row + 1) * std::int64_t{kSumsWidth} > rows.size()) {
    throw std::invalid_argument("no such row in the table of sums");
  }
  return static_cast<numeric::Sums*>(rows.data) + row;
}

void bind_model(nb::module_& module) {
  module.def("dtype_code",
             [](std::string_view name) { return static_cast<int>(numeric::dtype_named(name)); });

  nb::class_<judge::OpModel>(module, "OpModel")
      .def(nb::init<>())
      .def_prop_ro("accumulates", &judge::OpModel::accumulates)
      .def_ro("takes_extreme", &judge::OpModel::takes_extreme)
      .def("loosest", &judge::loosest);
  module.def("model_of", &judge::model_of);
  nb::class_<judge::Hardware>(module, "Hardware")
      .def(nb::init<bool, bool>(), nb::arg("tensor_cores"), nb::arg("tf32"));
  nb::class_<judge::Site>(module, "Site")
      .def("__init__",
           [](judge::Site* site, const judge::OpModel& model, int working, bool constant) {
             new (site) judge::Site{model, static_cast<DType>(working), constant};
           })
      .def_ro("model", &judge::Site::model)
      .def_prop_ro("is_narrow", [](const judge::Site& site) { return site.working > DType::kFloat32; });
}

void bind_lanes(nb::module_& module) {
  using judge::Lane;
  using judge::Site;
  nb::class_<Disturbance>(module, "Disturbance")
      .def("apply", [](const Disturbance& self, nb::handle source, nb::handle target, std::uintptr_t stream,
                       int threads) {
        numeric::perturb(borrow(source), borrow(target), self.noise, {stream, threads});
      });
  nb::class_<judge::Accumulator>(module, "Accumulator")
      .def_ro("step", &judge::Accumulator::step)
      .def_ro("run", &judge::Accumulator::run);
  nb::class_<Lane>(module, "Lane")
      .def(nb::init<>())
      .def_prop_ro("exact", &Lane::exact)
      .def_prop_ro("saturates", &Lane::saturates)
      .def_prop_ro("tie_seed", &Lane::tie_seed)
      .def("on_input",
           [](const Lane& lane, const Site& site, int dtype, std::uint64_t draw) {
             return as_disturbance(lane.on_input(site, static_cast<DType>(dtype), draw));
           })
      .def("on_output",
           [](const Lane& lane, const Site& site, int dtype, std::uint64_t draw) {
             return as_disturbance(lane.on_output(site, static_cast<DType>(dtype), draw));
           })
      .def_ro("rounded", &Lane::rounded)
      .def("on_coordinates",
           [](const Lane& lane, const Site& site, int dtype, std::uint64_t draw) {
             return as_disturbance(lane.on_coordinates(site, static_cast<DType>(dtype), draw));
           })
      .def("on_stored",
           [](const Lane& lane, int dtype, std::uint64_t draw) {
             return as_disturbance(lane.on_stored(static_cast<DType>(dtype), draw));
           })
      .def("shared_rounding",
           [](const Lane& lane, int dtype, std::uint64_t draw) {
             return lane.shared_rounding(static_cast<DType>(dtype), draw);
           })
      .def("on_mean", [](const Lane& lane, int dtype) { return lane.on_mean(static_cast<DType>(dtype)); })
      .def("on_scalar", &Lane::on_scalar)
      .def("accumulator", &Lane::accumulator)
      .def("widen_spread", [](const Lane& lane, nb::handle value, nb::handle exact, nb::handle spread,
                              std::uintptr_t stream, int threads) {
        numeric::widen_spread(borrow(value), borrow(exact), lane.weight, borrow(spread), {stream, threads});
      });
  module.def("observed_lane", &judge::observed_lane);
}

void bind_scores(nb::module_& module) {
  module.attr("SUMS_WIDTH") = kSumsWidth;
  nb::class_<Allowance>(module, "Allowance")
      .def(
          "score",
          [](const Allowance& self, nb::handle observed, nb::handle exact, nb::handle spread,
             nb::handle table, std::int64_t row, std::uintptr_t stream, int threads) {
            const auto wider = borrow_if_any(spread);
            numeric::score(borrow(observed), borrow(exact), wider ? &*wider : nullptr, self.envelope,
                           row_of(table, row), {stream, threads});
          },
          nb::arg("observed"), nb::arg("exact"), nb::arg("spread").none(), nb::arg("table"), nb::arg("row"),
          nb::arg("stream"), nb::arg("threads"))
      .def("floor_of",
           [](const Allowance& self, nb::handle exact, nb::handle spread) {
             return numeric::floor_of(borrow(exact), borrow(spread), self.envelope);
           })
      .def("with_floor",
           [](Allowance copy, double floor) {
             copy.envelope.floor = floor;
             return copy;
           })
      .def("score_elements", [](const Allowance& self, nb::handle observed, nb::handle exact,
                                nb::handle spread, nb::handle scores) {
        const numeric::Tensor wider = borrow(spread);
        numeric::score_elements(borrow(observed), borrow(exact), &wider, self.envelope, borrow(scores));
      });
  module.def("total_of", [](const std::vector<SumsRow>& parts) {
    numeric::Sums total;
    for (const SumsRow& part : parts) total.add(std::bit_cast<numeric::Sums>(part));
    return std::bit_cast<SumsRow>(total);
  });
  module.def("far_out_in", [](const SumsRow& row) {
    const auto sums = std::bit_cast<numeric::Sums>(row);
    return static_cast<std::int64_t>(sums.outliers + sums.mismatches);
  });
  module.def("own_allowance", [](const judge::OpModel& model, int dtype, judge::Hardware hardware) {
    return Allowance{judge::own_envelope(model, static_cast<DType>(dtype), hardware)};
  });
  module.def("rewrite_allowance", [](double scale) { return Allowance{judge::rewrite_envelope(scale)}; });
}

void bind_trial(nb::module_& module) {
  using judge::Scope;
  using judge::Trial;
  using judge::Verdict;
  nb::enum_<Scope>(module, "Scope")
      .value("LIBRARY_OP", Scope::kLibraryOp)
      .value("GENERATED_KERNEL", Scope::kGeneratedKernel)
      .value("COMPOSITE", Scope::kComposite)
      .value("REWRITE", Scope::kRewrite)
      .value("PROGRAM", Scope::kProgram)
      .value("BACKSTOP", Scope::kBackstop);
  nb::class_<Verdict>(module, "Verdict")
      .def(nb::init<>(), "A sound one.")
      .def_ro("outcome", &Verdict::outcome)
      .def_ro("judged", &Verdict::judged)
      .def_ro("score", &Verdict::score)
      .def_ro("gate", &Verdict::gate)
      .def_ro("reason", &Verdict::reason);
  module.def("dtype_verdict", &judge::dtype_verdict);
  module.def("presence_verdict", &judge::presence_verdict);
  module.def("bounds_verdict", &judge::bounds_verdict);
  module.def("stray_write_verdict", &judge::stray_write_verdict);
  module.def("in_rounded_steps", &judge::in_rounded_steps);
  module.def("needs_steady_reference", &judge::needs_steady_reference);
  module.def("with_unsteady_reference", &judge::with_unsteady_reference);
  module.def("shape_verdict", &judge::shape_verdict);
  nb::class_<judge::Criteria>(module, "Criteria")
      .def(nb::init<Scope, judge::OpModel, bool, judge::Hardware, std::uint64_t, bool>(), nb::arg("scope"),
           nb::arg("model"), nb::arg("narrow"), nb::arg("hardware"), nb::arg("seed"),
           nb::arg("was_imprecise"))
      .def("screen", [](const judge::Criteria& criteria, const SumsRow& row) {
        return judge::screen(criteria, std::bit_cast<numeric::Sums>(row));
      });
  nb::class_<Trial>(module, "Trial")
      .def(nb::init<const judge::Criteria&, int>())
      .def("next_round", &Trial::next_round)
      .def("is_open", &Trial::is_open)
      .def("add_lane",
           [](Trial& trial, int result, const judge::Lane& lane, const SumsRow& row) {
             trial.add_lane(result, lane, std::bit_cast<numeric::Sums>(row));
           })
      .def("add_result",
           [](Trial& trial, int result, const SumsRow& row) {
             trial.add_result(result, std::bit_cast<numeric::Sums>(row));
           })
      .def("verdict", &Trial::verdict, nb::rv_policy::copy);
}

std::span<double> doubles_in(nb::handle capsule) {
  const numeric::Tensor tensor = borrow(capsule);
  const bool is_dense = tensor.rank == 1 && (tensor.size() < 2 || tensor.strides[0] == 1);
  if (!is_dense || tensor.dtype != DType::kFloat64 || tensor.cuda_device >= 0) {
    throw std::invalid_argument("expected a dense float64 vector on the host");
  }
  return {static_cast<double*>(tensor.data), static_cast<std::size_t>(tensor.size())};
}

void bind_distribution(nb::module_& module) {
  using judge::Resolution;
  module.attr("ENOUGH_DRAWS") = judge::kEnoughDraws;
  nb::class_<Resolution>(module, "Resolution")
      .def_ro("relative", &Resolution::relative)
      .def_ro("absolute", &Resolution::absolute)
      .def_ro("whole", &Resolution::whole)
      .def_ro("chance", &Resolution::chance);
  module.def("resolution_of",
             [](int dtype, double terms) { return judge::resolution_of(static_cast<DType>(dtype), terms); });
  module.def("distribution_verdict",
             [](nb::handle low, nb::handle high, const std::vector<std::int64_t>& lags, std::int64_t number) {
               return judge::distribution_verdict({doubles_in(low), doubles_in(high)}, lags, number);
             });
  module.def("reach_verdict", &judge::reach_verdict);
  module.attr("MOST_DRAWS") = judge::kMostDraws;
  module.def("place_picks", [](nb::handle weights, nb::handle picks, std::size_t rows, bool replaces,
                               nb::handle low, nb::handle high) {
    numeric::place_picks(doubles_in(weights), doubles_in(picks), rows, replaces,
                         {doubles_in(low), doubles_in(high)});
  });
  module.def("bound_binomial",
             [](nb::handle wins, nb::handle trials, nb::handle chances, nb::handle low, nb::handle high) {
               numeric::bound_binomial(doubles_in(wins), doubles_in(trials), doubles_in(chances),
                                       {doubles_in(low), doubles_in(high)});
             });
}

}  // namespace

void bind_judge(nb::module_& module) {
  bind_model(module);
  bind_lanes(module);
  bind_scores(module);
  bind_trial(module);
  bind_distribution(module);
  bind_slabs(module);
}

}  // namespace assay::binding
