#include "all_pairs/error_list.h"
#include "all_pairs/error_rates.h"
#include "all_pairs/identification.h"
#include "embeddings.h"
#include "pair_passes.h"
#include "results.h"
#include "scores.h"

namespace fisherkit::bindings {
namespace {

LabeledEmbeddings make_labeled_embeddings(const py::object& prepared, const py::object& class_ids) {
    Embeddings embeddings = make_embeddings_view(prepared);
    const auto* ids = get_checked_pointer<ClassId>(class_ids, embeddings.matrix.rows);
    return {std::move(embeddings), ids};
}

SortedScoresHandle bin_scores_for_curve(const py::object& source, const py::object& progress) {
    SortedScores<double> binned;
    run_pair_passes(source, progress,
                    [&](PairPasses& passes) { binned = compute_binned_scores(passes); });
    return {std::move(binned)};
}

SortedScoresHandle bin_scores_near_equal_error(const py::object& source, bool has_exact_positives,
                                               const py::object& progress) {
    SortedScores<double> binned;
    run_pair_passes(source, progress, [&](PairPasses& passes) {
        binned = compute_scores_near_equal_error(passes, has_exact_positives);
    });
    return {std::move(binned)};
}

py::array list_pair_errors(const py::object& source, bool is_positive, double threshold,
                           Index limit, const py::object& progress) {
    std::vector<ScoredPair> pairs;
    run_pair_passes(source, progress, [&](PairPasses& passes) {
        pairs = list_errors(passes, {is_positive ? Positive : Negative, threshold, limit});
    });
    return pack_scored_pairs(pairs);
}

py::tuple make_pair_point_fields(const OperatingPoint& point) {
    return get_result_types().point.create(point.threshold, point.tpr, point.fpr, point.fnr);
}

template <auto FindPoints>
py::list find_pair_points(const py::object& source, const py::array& array,
                          const py::object& progress) {
    const std::span<const double> values(get_checked_pointer<double>(array, array.size()),
                                         array.size());
    std::vector<OperatingPoint> found;
    run_pair_passes(source, progress,
                    [&](PairPasses& passes) { found = FindPoints(passes, values); });
    py::list points;
    for (const OperatingPoint& point : found) points.append(make_pair_point_fields(point));
    return points;
}

// One element per probe: see `identify`.
struct IdentificationResult {
    py::array_t<double> scores;
    py::array_t<Index> ranks;
};

IdentificationResult identify_probes(const py::object& gallery, const py::object& gallery_class_ids,
                                     const py::object& probes, const py::object& probe_class_ids,
                                     Index class_count, const py::object& progress) {
    const LabeledEmbeddings gallery_rows = make_labeled_embeddings(gallery, gallery_class_ids);
    const LabeledEmbeddings probe_rows = make_labeled_embeddings(probes, probe_class_ids);
    const Index probe_count = probe_rows.embeddings.matrix.rows;
    IdentificationResult result{py::array_t<double>(probe_count), py::array_t<Index>(probe_count)};
    double* scores = result.scores.mutable_data();
    Index* ranks = result.ranks.mutable_data();
    run_without_gil([&] { identify(gallery_rows, probe_rows, class_count, scores, ranks); },
                    progress);
    return result;
}

}  // namespace

void register_pairs(py::module_& module) {
    module.attr("REJECT_ALL_POINT") = make_pair_point_fields(reject_all_point);
    py::class_<IdentificationResult>(module, "IdentificationResult")
        .def_readonly("scores", &IdentificationResult::scores)
        .def_readonly("ranks", &IdentificationResult::ranks);
    module.def("identify", &identify_probes, py::arg("gallery"), py::arg("gallery_class_ids"),
               py::arg("probes"), py::arg("probe_class_ids"), py::arg("class_count"),
               py::arg("progress"));
    register_pair_passes(module);
    module.def("compute_binned_scores", &bin_scores_for_curve, py::arg("pairs"),
               py::arg("progress"));
    module.def("compute_scores_near_equal_error", &bin_scores_near_equal_error, py::arg("pairs"),
               py::arg("has_exact_positives"), py::arg("progress"));
    module.def("find_points_at_thresholds", &find_pair_points<find_points_at_thresholds>,
               py::arg("pairs"), py::arg("thresholds"), py::arg("progress"));
    module.def("find_points_at_fprs", &find_pair_points<find_points_at_fprs>, py::arg("pairs"),
               py::arg("max_fprs"), py::arg("progress"));
    module.def("find_points_at_fnrs", &find_pair_points<find_points_at_fnrs>, py::arg("pairs"),
               py::arg("max_fnrs"), py::arg("progress"));
    module.def("list_errors", &list_pair_errors, py::arg("pairs"), py::arg("is_positive"),
               py::arg("threshold"), py::arg("limit"), py::arg("progress"));
}

}  // namespace fisherkit::bindings
