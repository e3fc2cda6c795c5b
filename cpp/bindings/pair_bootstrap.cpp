#include "pair_bootstrap.h"

#include <bit>
#include <stdexcept>

#include "all_pairs/pair_bootstrap.h"
#include "pair_passes.h"
#include "results.h"

namespace fisherkit::bindings {
namespace {

// `packed` is a result of `list_errors`, which has the worst pairs first: (score bits, row, row).
SortedClassScores<double> convert_pair_list(std::span<const std::int64_t> packed,
                                            TrialClass trial_class,
                                            std::span<const ClassId> group_ids,
                                            std::span<const ClassId> test_group_ids) {
    const std::size_t count = packed.size() / 3;
    if (count == 0) throw std::invalid_argument("expected at least one pair of each class");
    require_memory(static_cast<double>(count) * (sizeof(double) + 2 * sizeof(ClassId)),
                   "resampling this many pairs");
    SortedClassScores<double> trials;
    trials.scores.resize(count);
    trials.group_ids.resize(count);
    trials.second_group_ids.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
        const std::int64_t* pair = &packed[3 * (trial_class == Positive ? i : count - 1 - i)];
        trials.scores[i] = std::bit_cast<double>(pair[0]) + 0;  // converts -0.0 to 0.0
        trials.group_ids[i] = group_ids[pair[1]];
        trials.second_group_ids[i] = test_group_ids[pair[2]];
    }
    return trials;
}

std::vector<Index> count_group_rows(std::span<const ClassId> group_ids, Index group_count) {
    std::vector<Index> sizes(group_count);
    for (const ClassId group : group_ids) ++sizes.at(group);
    return sizes;
}

PairBootstrap make_pair_bootstrap(const py::array& positives, const py::array& negatives,
                                  const py::array& group_ids, const py::object& test_group_ids,
                                  Index group_count) {
    const bool has_test_set = !test_group_ids.is_none();
    const auto groups = get_array_span<ClassId>(group_ids);
    const auto test_groups = has_test_set ? get_array_span<ClassId>(test_group_ids) : groups;
    const auto packed_positives = get_array_span<std::int64_t>(positives);
    const auto packed_negatives = get_array_span<std::int64_t>(negatives);
    return run_without_gil([&] {
        return PairBootstrap(
            {convert_pair_list(packed_negatives, Negative, groups, test_groups),
             convert_pair_list(packed_positives, Positive, groups, test_groups), group_count},
            {count_group_rows(groups, group_count), count_group_rows(test_groups, group_count),
             has_test_set});
    });
}

py::tuple compute_pair_units(const PairBootstrap& bootstrap, bool is_positive) {
    const SamplingUnits units =
        run_without_gil([&] { return bootstrap.compute_units(is_positive ? Positive : Negative); });
    return get_result_types().units.create(units.count, units.effective_count, units.cluster_size);
}

py::array resample_pair_tprs(const PairBootstrap& bootstrap, double max_fpr, const py::array& seeds,
                             double draw_fraction, Index positive_cluster_size,
                             Index negative_cluster_size, const py::object& progress) {
    const auto seed_values = get_array_span<std::uint64_t>(seeds);
    const ResamplingOptions options{ResamplingMode::WithPseudoObservations,
                                    draw_fraction,
                                    {negative_cluster_size, positive_cluster_size}};
    return to_numpy(
        run_without_gil([&] { return bootstrap.resample_tprs(max_fpr, seed_values, options); },
                        progress),
        {seeds.size()});
}

}  // namespace

void register_pair_bootstrap(py::module_& module) {
    using py::arg;
    py::class_<PairBootstrap>(module, "PairBootstrap")
        .def(py::init(&make_pair_bootstrap), arg("positives"), arg("negatives"), arg("group_ids"),
             arg("test_group_ids"), arg("group_count"))
        .def("compute_sampling_units", &compute_pair_units, arg("is_positive"))
        .def("compute_tpr", &PairBootstrap::compute_tpr, arg("max_fpr"))
        .def("resample_tprs", &resample_pair_tprs, arg("max_fpr"), arg("seeds"),
             arg("draw_fraction"), arg("positive_cluster_size"), arg("negative_cluster_size"),
             arg("progress"));
}

}  // namespace fisherkit::bindings
