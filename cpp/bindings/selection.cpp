#include "common.h"
#include "metrics/equal_error_selection.h"
#include "results.h"

namespace fisherkit::bindings {
namespace {

py::tuple make_equal_error_fields(MetricAtThreshold result) {
    return get_result_types().metric.create(result.value, result.threshold);
}

py::tuple compute_array_equal_error(const py::array& negatives, const py::array& positives) {
    const PerClass<VectorView> scores{make_vector_view(negatives), make_vector_view(positives)};
    return make_equal_error_fields(
        run_without_gil([&] { return compute_equal_error_rate(scores); }));
}

// Holds the GIL, because nearly all the time is spent in `scan`, a Python function.
py::tuple select_scanned_equal_error(const BracketSummary& initial, const py::dtype& negative_dtype,
                                     const py::function& scan) {
    const auto& [negatives, positives] = initial.classes;
    const py::array empty_negatives(negative_dtype, py::array::ShapeContainer{0});
    return make_equal_error_fields(select_equal_error(
        {negatives.score_count, positives.score_count},
        {negatives.inside_scores, positives.inside_scores},
        make_vector_view(empty_negatives).buffer.data_type, [&](Bracket bracket) {
            return scan(bracket.low, bracket.high, bracket.capacity).cast<BracketSummary>();
        }));
}

BracketSummary summarize_score_chunk(const py::array& chunk, bool is_positive, double low,
                                     double high, Index capacity) {
    const VectorView scores = make_vector_view(chunk);
    PerClass<VectorView> classes{scores.slice({0, 0}), scores.slice({0, 0})};
    classes[is_positive ? Positive : Negative] = scores;
    return run_without_gil([&] { return summarize_arrays(classes, {low, high, capacity}); });
}

// If `capacity` is None, the result has that of the first summary.
BracketSummary merge_summary_list(const py::list& summaries, const py::object& capacity) {
    auto merged = summaries[0].cast<BracketSummary>();
    if (!capacity.is_none()) merged.bracket.capacity = capacity.cast<Index>();
    for (std::size_t i = 1; i < summaries.size(); ++i) {
        merged.merge(summaries[i].cast<BracketSummary>());
    }
    return merged;
}

// Summaries are pickled only for transfer between Dask workers, so the state has no version.
py::tuple get_summary_state(const BracketSummary& summary) {
    const auto get_class_state = [&](TrialClass trial_class) {
        const ClassBracketSummary& source = summary.classes[trial_class];
        return py::make_tuple(
            source.score_count, source.count_at_or_above_low, source.count_above_low,
            source.count_at_or_above_high, source.min_score_at_or_above_high,
            py::array_t<double>(std::ssize(source.inside_scores), source.inside_scores.data()),
            source.log2_subsampling);
    };
    const auto [low, high, capacity] = summary.bracket;
    return py::make_tuple(get_class_state(Negative), get_class_state(Positive), low, high,
                          capacity);
}

BracketSummary restore_summary(const py::tuple& state) {
    BracketSummary summary(
        {state[2].cast<double>(), state[3].cast<double>(), state[4].cast<Index>()});
    for (const TrialClass trial_class : trial_classes) {
        const py::tuple fields = state[std::size_t{trial_class}];
        const auto inside = fields[5].cast<py::array_t<double, py::array::c_style>>();
        summary.classes[trial_class] = {
            .score_count = fields[0].cast<Index>(),
            .count_at_or_above_low = fields[1].cast<Index>(),
            .count_above_low = fields[2].cast<Index>(),
            .count_at_or_above_high = fields[3].cast<Index>(),
            .min_score_at_or_above_high = fields[4].cast<double>(),
            .inside_scores = {inside.data(), inside.data() + inside.size()},
            .log2_subsampling = fields[6].cast<int>()};
    }
    return summary;
}

Index count_summarized_scores(const BracketSummary& summary, bool is_positive) {
    return summary.classes[is_positive ? Positive : Negative].score_count;
}

}  // namespace

void register_selection(py::module_& module) {
    py::class_<BracketSummary>(module, "BracketSummary")
        .def("count_scores", &count_summarized_scores, py::arg("is_positive"))
        .def(py::pickle(&get_summary_state, &restore_summary));
    module.def("summarize_chunk", &summarize_score_chunk, py::arg("scores"), py::arg("is_positive"),
               py::arg("low"), py::arg("high"), py::arg("capacity"));
    module.def("merge_summaries", &merge_summary_list, py::arg("summaries"),
               py::arg("capacity") = py::none());
    module.def("select_equal_error", &select_scanned_equal_error, py::arg("initial"),
               py::arg("negative_dtype"), py::arg("scan"));
    module.def("equal_error_rate", &compute_array_equal_error, py::arg("negatives"),
               py::arg("positives"));
}

}  // namespace fisherkit::bindings
