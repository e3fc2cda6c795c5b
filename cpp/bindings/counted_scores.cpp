#include "counted_scores.h"

#include "metrics/counted_scores.h"
#include "scores.h"

namespace fisherkit::bindings {
namespace {

py::array count_code_array(const py::array& codes, const py::object& positive_mask) {
    const VectorView view = make_vector_view(codes);
    const auto* is_positive =
        reinterpret_cast<const std::uint8_t*>(get_checked_pointer<bool>(positive_mask, view.size));
    Buffer<Index> histogram = run_without_gil([&] { return count_codes(view, is_positive); });
    const Index bin_count = std::ssize(histogram);
    return to_numpy(std::move(histogram), {bin_count});
}

SortedScoresHandle make_counted_handle(const py::array& positive_scores,
                                       const py::array& positive_counts,
                                       const py::array& negative_scores,
                                       const py::array& negative_counts) {
    const auto make_class = [](const py::array& scores, const py::array& counts) {
        const auto size = static_cast<std::size_t>(scores.size());
        if (size == 0) throw py::value_error("each class needs at least one counted score");
        return make_counted_class({get_checked_pointer<float>(scores, scores.size()), size},
                                  {get_checked_pointer<double>(counts, scores.size()), size});
    };
    return {SortedScores<float>{make_class(negative_scores, negative_counts),
                                make_class(positive_scores, positive_counts)}};
}

SortedScoresHandle expand_counted_handle(const SortedScoresHandle& handle) {
    const auto& counted = std::get<SortedScores<float>>(handle.scores);
    return {run_without_gil([&] { return expand_counted_scores(counted); })};
}

// `allocate(size)` must return a record array with the layout of RocPoint.
py::array compute_counted_curve_array(const SortedScoresHandle& handle,
                                      const py::function& allocate) {
    const auto& counted = std::get<SortedScores<float>>(handle.scores);
    const Index size = counted.positives.count_trials() + counted.negatives.count_trials();
    require_memory(static_cast<double>(size) * sizeof(RocPoint), "the ROC curve");
    py::array curve = allocate(size);
    auto* points = static_cast<RocPoint*>(curve.mutable_data());
    run_without_gil([&] { write_counted_curve(counted, points); });
    return curve;
}

}  // namespace

void register_counted_scores(py::module_& module) {
    using py::arg;
    module.def("count_codes", &count_code_array, arg("codes"), arg("positive_mask"));
    module.def("make_counted_scores", &make_counted_handle, arg("positive_scores"),
               arg("positive_counts"), arg("negative_scores"), arg("negative_counts"));
    module.def("expand_counted_scores", &expand_counted_handle, arg("counted"));
    module.def("compute_counted_curve", &compute_counted_curve_array, arg("counted"),
               arg("allocate"));
}

}  // namespace fisherkit::bindings
