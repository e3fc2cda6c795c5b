#include "scores.h"

#include "metrics/conditions.h"
#include "metrics/cross_validation.h"
#include "metrics/curve_metrics.h"
#include "metrics/operating_points.h"
#include "metrics/precision_recall.h"
#include "metrics/rank_equal_error.h"
#include "metrics/resample.h"
#include "metrics/roc_curve.h"
#include "metrics/sampling_units.h"
#include "results.h"

namespace fisherkit::bindings {
namespace {

py::object convert_score_result(double value) { return py::float_(value); }
py::object convert_score_result(MetricAtThreshold metric) {
    return get_result_types().metric.create(metric.value, metric.threshold);
}
py::object convert_score_result(OperatingPoint point) {
    return get_result_types().point.create(point.threshold, point.tpr, point.fpr, point.fnr);
}
py::object convert_score_result(HullMetrics hull) {
    return get_result_types().hull.create(hull.equal_error.value, hull.equal_error.threshold,
                                          hull.min_cllr);
}
py::object convert_score_result(SamplingUnits units) {
    return get_result_types().units.create(units.count, units.effective_count, units.cluster_size);
}

// A method that calls compute(scores, args...) without the GIL, in the precision of the scores.
template <class... Args>
auto make_scores_method(auto compute) {
    return [compute](const SortedScoresHandle& self, Args... args) {
        return convert_score_result(
            self.run([&](const auto& scores) { return compute(scores, args...); }));
    };
}

template <class T>
void validate_class_weight(const SortedClassScores<T>& trials, const char* class_name) {
    constexpr double max_total = 1e100;  // the metrics multiply the totals of the two classes
    const double total = trials.get_total_weight() * trials.weight_scale;
    if (total == 0) {
        throw py::value_error(std::string("y_true has only one class: there are no ") + class_name +
                              " with nonzero weight. Check y_true, pos_label and sample_weight");
    }
    if (total > max_total || total < 1 / max_total) {
        throw py::value_error(std::string("sample_weight of the ") + class_name + " sums to " +
                              std::string(py::str(py::float_(total))) +
                              ", but must sum to between 1e-100 and 1e100: rescale sample_weight");
    }
}

SortedScoresHandle sort_trial_arrays(std::span<const Trials> arrays) {
    const bool use_float32 = std::ranges::all_of(arrays, [](const Trials& trials) {
        return trials.scores.buffer.is_float32_representable();
    });
    return visit_precision(use_float32, [&]<class T>(T) {
        SortedScores<T> scores = run_without_gil([&] {
            SortedScores<T> sorted = sort_trials<T>(arrays);
            reindex_groups(sorted);
            return sorted;
        });
        validate_class_weight(scores.positives, "positives");
        validate_class_weight(scores.negatives, "negatives");
        return SortedScoresHandle{std::move(scores)};
    });
}

SortedScoresHandle sort_class_arrays(const py::array& positives, const py::array& negatives) {
    return sort_trial_arrays(std::array{Trials{make_vector_view(positives), Positive},
                                        Trials{make_vector_view(negatives), Negative}});
}

// `trials` is a Python `Trials`, which keeps the arrays alive.
Trials make_trials_view(const py::handle& trials) {
    const VectorView scores = make_vector_view(trials.attr("scores").cast<py::array>());
    return {scores,
            Negative,
            reinterpret_cast<const std::uint8_t*>(
                get_checked_pointer<bool>(trials.attr("positive_mask"), scores.size)),
            get_checked_pointer<double>(trials.attr("weights"), scores.size),
            get_checked_pointer<ClassId>(trials.attr("group_ids"), scores.size),
            get_checked_pointer<ClassId>(trials.attr("second_group_ids"), scores.size)};
}

SortedScoresHandle sort_labeled_trials(const py::object& trials) {
    return sort_trial_arrays(std::array{make_trials_view(trials)});
}

// Wraps each element of the vector of SortedScores that compute(scores) returns.
py::list make_scores_list(const SortedScoresHandle& self, auto compute) {
    py::list results;
    std::visit(
        [&](const auto& scores) {
            for (auto& result : run_without_gil([&] { return compute(scores); })) {
                results.append(SortedScoresHandle{std::move(result)});
            }
        },
        self.scores);
    return results;
}

py::list sort_trials_by_condition(const SortedScoresHandle& self, const py::object& trials,
                                  const py::array& condition_ids, Index condition_count,
                                  bool add_binned_class) {
    const Trials view = make_trials_view(trials);
    const auto* ids = get_checked_pointer<ClassId>(condition_ids, view.scores.size);
    return make_scores_list(self, [&]<class T>(const SortedScores<T>& pooled) {
        auto conditions = sort_conditions<T>(view, ids, condition_count);
        if (add_binned_class) add_missing_class_binned(std::span(conditions), pooled);
        return conditions;
    });
}

SortedScoresHandle add_pooled_class(const SortedScoresHandle& self,
                                    const SortedScoresHandle& pooled) {
    return self.run([&]<class T>(const SortedScores<T>& condition) {
        return SortedScoresHandle{
            add_missing_class(condition, std::get<SortedScores<T>>(pooled.scores))};
    });
}

py::array cross_validate_scores(const SortedScoresHandle& self, const py::object& trials,
                                Index fold_count) {
    const Trials view = make_trials_view(trials);
    auto accuracies = self.run(
        [&](const auto& pooled) { return compute_fold_accuracies(pooled, view, fold_count); });
    return to_numpy(std::move(accuracies), {fold_count});
}

py::array compute_paired_indices(const py::object& trials, const py::object& other_trials) {
    const Trials view = make_trials_view(trials);
    const VectorView other_scores = make_trials_view(other_trials).scores;
    return to_numpy(run_without_gil([&] { return compute_sorted_indices(view, other_scores); }),
                    {other_scores.size});
}

py::list draw_score_resamples(const SortedScoresHandle& self, const py::array& seeds,
                              ResamplingMode mode, double draw_fraction,
                              Index positive_cluster_size, Index negative_cluster_size) {
    const std::span seed_values(get_checked_pointer<std::uint64_t>(seeds, seeds.size()),
                                seeds.size());
    const ResamplingOptions options{
        mode, draw_fraction, {negative_cluster_size, positive_cluster_size}};
    return make_scores_list(
        self, [&](const auto& scores) { return draw_resamples(scores, seed_values, options); });
}

// `conditions` is a tuple, so its elements stay alive while the GIL is released.
py::list draw_shared_resamples(const SortedScoresHandle& self, TrialClass shared_class,
                               Index shared_cluster_size, const py::tuple& conditions,
                               const py::array& cluster_sizes, const py::array& seeds,
                               double draw_fraction) {
    const std::span seed_values(get_checked_pointer<std::uint64_t>(seeds, seeds.size()),
                                seeds.size());
    std::vector<const SortedScoresHandle*> handles;
    for (const py::handle condition : conditions) {
        handles.push_back(&condition.cast<const SortedScoresHandle&>());
    }
    const auto* sizes = get_checked_pointer<Index>(cluster_sizes, std::ssize(handles));
    return make_scores_list(self, [&]<class T>(const SortedScores<T>& pooled) {
        std::vector<OneClassCondition<T>> views(handles.size());
        for (std::size_t i = 0; i < handles.size(); ++i) {
            const auto& scores = std::get<SortedScores<T>>(handles[i]->scores);
            views[i] = {shared_class == Positive ? &scores.negatives : &scores.positives, sizes[i]};
        }
        return draw_condition_resamples<T>(pooled, shared_class, shared_cluster_size, views,
                                           seed_values, draw_fraction);
    });
}

py::object get_score_counts(const SortedScoresHandle& self) {
    return std::visit(
        [](const auto& scores) {
            return get_result_types().counts.create(scores.positives.count_trials(),
                                                    scores.negatives.count_trials(),
                                                    scores.group_count);
        },
        self.scores);
}

// Read-only views, which keep `self` alive.
py::object get_class_columns(const py::object& self, TrialClass trial_class) {
    const auto make_view = [&](const auto& column) {
        py::array array(std::ssize(column), column.data(), self);
        array.attr("flags").attr("writeable") = false;
        return array;
    };
    return std::visit(
        [&](const auto& scores) {
            const auto& trials = scores.get_class(trial_class);
            return get_result_types().columns.create(
                make_view(trials.scores), make_view(trials.weights), make_view(trials.group_ids),
                make_view(trials.second_group_ids));
        },
        self.cast<const SortedScoresHandle&>().scores);
}

// `allocate(size)` must return a record array with the layout of RocPoint.
py::array compute_full_curve_array(const py::array& positives, const py::array& negatives,
                                   const py::function& allocate) {
    const Index size = positives.size() + negatives.size();
    const bool use_float32 = make_vector_view(positives).buffer.is_float32_representable() &&
                             make_vector_view(negatives).buffer.is_float32_representable();
    require_memory(static_cast<double>(size) * (double{sizeof(RocPoint)} + (use_float32 ? 4 : 8)),
                   "the ROC curve");
    const SortedScoresHandle sorted = sort_class_arrays(positives, negatives);
    py::array curve = allocate(size);
    auto* points = static_cast<RocPoint*>(curve.mutable_data());
    sorted.run([&](const auto& scores) { write_full_curve(scores, points); });
    return curve;
}

py::array compute_vertex_array(const SortedScoresHandle& self, Index max_points,
                               const py::function& allocate) {
    const auto points =
        self.run([&](const auto& scores) { return compute_roc_vertices(scores, max_points); });
    py::array curve = allocate(points.size());
    std::ranges::copy(points, static_cast<RocPoint*>(curve.mutable_data()));
    return curve;
}

py::array compute_precision_recall_array(const SortedScoresHandle& self, Index max_points) {
    Buffer<double> values = self.run(
        [&](const auto& scores) { return compute_precision_recall_curve(scores, max_points); });
    const Index size = std::ssize(values);
    return to_numpy(std::move(values), {size});
}

enum class CrossingRule : std::uint8_t { MaxError, MeanError, Interpolation, Kaldi, Asvspoof };

template <class T>
MetricAtThreshold apply_crossing_rule(const SortedScores<T>& scores, CrossingRule rule) {
    if (rule == CrossingRule::Kaldi) {
        return find_kaldi_equal_error(scores.positives, scores.negatives).metric;
    }
    if (rule == CrossingRule::Asvspoof) {
        return find_asvspoof_equal_error(scores.positives, scores.negatives).metric;
    }
    const Crossing crossing = find_equal_error_crossing(scores);
    if (rule == CrossingRule::MaxError) return crossing.compute_max_error();
    return rule == CrossingRule::MeanError ? crossing.compute_mean_error()
                                           : crossing.interpolate_error();
}

void register_score_types(py::module_& module) {
    py::enum_<TrialClass>(module, "TrialClass")
        .value("NEGATIVE", Negative)
        .value("POSITIVE", Positive);
    py::enum_<CrossingRule>(module, "CrossingRule")
        .value("MAX_ERROR", CrossingRule::MaxError)
        .value("MEAN_ERROR", CrossingRule::MeanError)
        .value("INTERPOLATION", CrossingRule::Interpolation)
        .value("KALDI", CrossingRule::Kaldi)
        .value("ASVSPOOF", CrossingRule::Asvspoof);
    py::enum_<ResamplingMode>(module, "ResamplingMode")
        .value("WITH_PSEUDO_OBSERVATIONS", ResamplingMode::WithPseudoObservations)
        .value("STANDARD", ResamplingMode::Standard)
        .value("PAIRED", ResamplingMode::Paired);
}

}  // namespace

void register_scores(py::module_& module) {
    using py::arg;
    register_score_types(module);
    module.def("compute_full_curve", &compute_full_curve_array, arg("positives"), arg("negatives"),
               arg("allocate"));
    module.def("compute_sorted_indices", &compute_paired_indices, arg("trials"),
               arg("other_trials"));
    py::class_<SortedScoresHandle>(module, "SortedScores")
        .def_static("from_classes", &sort_class_arrays, arg("positives"), arg("negatives"))
        .def_static("from_trials", &sort_labeled_trials, arg("trials"))
        .def("get_counts", &get_score_counts)
        .def("get_columns", &get_class_columns, arg("trial_class"))
        .def("sort_conditions", &sort_trials_by_condition, arg("trials"), arg("condition_ids"),
             arg("condition_count"), arg("add_binned_class"))
        .def("add_missing_class", &add_pooled_class, arg("pooled"))
        .def("compute_fold_accuracies", &cross_validate_scores, arg("trials"), arg("fold_count"))
        .def("compute_roc_vertices", &compute_vertex_array, arg("max_points"), arg("allocate"))
        .def("compute_precision_recall_curve", &compute_precision_recall_array, arg("max_points"))
        .def("draw_condition_resamples", &draw_shared_resamples, arg("shared_class"),
             arg("shared_cluster_size"), arg("conditions"), arg("cluster_sizes"), arg("seeds"),
             arg("draw_fraction"))
        .def("draw_resamples", &draw_score_resamples, arg("seeds"), arg("mode"),
             arg("draw_fraction"), arg("positive_cluster_size") = 1,
             arg("negative_cluster_size") = 1)
        .def("compute_sampling_units",
             make_scores_method<TrialClass>([](const auto& scores, TrialClass trial_class) {
                 return compute_sampling_units(scores, trial_class);
             }),
             arg("trial_class"))
        .def("compute_equal_error_rate",
             make_scores_method<CrossingRule>([](const auto& scores, CrossingRule rule) {
                 return apply_crossing_rule(scores, rule);
             }),
             arg("rule"))
        .def("compute_hull_metrics",
             make_scores_method([](const auto& scores) { return compute_hull_metrics(scores); }))
        .def("compute_average_precision", make_scores_method([](const auto& scores) {
                 return compute_average_precision(scores);
             }))
        .def("compute_class_cllr",
             make_scores_method<TrialClass>([](const auto& scores, TrialClass trial_class) {
                 return compute_class_cllr(scores, trial_class);
             }),
             arg("trial_class"))
        .def("compute_auc", make_scores_method<double>([](const auto& scores, double max_fpr) {
                 return compute_auc(scores, max_fpr);
             }),
             arg("max_fpr"))
        .def("at_threshold", make_scores_method<double>([](const auto& scores, double threshold) {
                 return find_point_at_threshold(scores, threshold);
             }),
             arg("threshold"))
        .def("at_fpr", make_scores_method<double>([](const auto& scores, double max_fpr) {
                 return find_point_at_fpr(scores, max_fpr);
             }),
             arg("max_fpr"))
        .def("at_fnr", make_scores_method<double>([](const auto& scores, double max_fnr) {
                 return find_point_at_fnr(scores, max_fnr);
             }),
             arg("max_fnr"))
        .def("find_min_cost",
             make_scores_method<double, double>(
                 [](const auto& scores, double miss_cost, double false_alarm_cost) {
                     return find_min_cost(scores, miss_cost, false_alarm_cost);
                 }),
             arg("miss_cost"), arg("false_alarm_cost"));
}

}  // namespace fisherkit::bindings
