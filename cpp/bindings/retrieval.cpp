#include "retrieval.h"

#include <algorithm>
#include <optional>

#include "all_pairs/retrieval.h"
#include "embeddings.h"

namespace fisherkit::bindings {
namespace {

RetrievalSet make_retrieval_set(const py::object& prepared, const py::object& class_ids,
                                const py::object& source_ids) {
    Embeddings embeddings = make_embeddings_view(prepared);
    const Index row_count = embeddings.matrix.rows;
    return {{std::move(embeddings), get_checked_pointer<ClassId>(class_ids, row_count)},
            get_checked_pointer<ClassId>(source_ids, row_count)};
}

template <class T>
py::array_t<T> copy_probe_field(std::span<const ProbeMetrics> results, T ProbeMetrics::* field) {
    py::array_t<T> values(std::ssize(results));
    std::ranges::transform(results, values.mutable_data(), std::mem_fn(field));
    return values;
}

// Returns an array for each field of ProbeMetrics.
py::dict compute_probe_metrics(const py::object& gallery, const py::object& gallery_class_ids,
                               const py::object& gallery_source_ids, const py::object& probes,
                               const py::object& probe_class_ids,
                               const py::object& probe_source_ids, Index class_count,
                               const py::object& progress) {
    const RetrievalSet gallery_set =
        make_retrieval_set(gallery, gallery_class_ids, gallery_source_ids);
    std::optional<RetrievalSet> probe_set;
    if (!probes.is_none()) {
        probe_set = make_retrieval_set(probes, probe_class_ids, probe_source_ids);
        if (gallery_source_ids.is_none() != probe_source_ids.is_none()) {
            throw py::type_error("expected source IDs for both sets or for neither");
        }
    }
    std::vector<ProbeMetrics> results(
        (probe_set ? *probe_set : gallery_set).labeled.embeddings.matrix.rows);

    // The passes of all groups of probes advance one progress bar.
    PassFractions fractions;
    py::object report_progress = py::none();
    if (!progress.is_none()) {
        report_progress = py::cpp_function([&](double fraction) {
            progress(std::min(1.0, fractions.preceding + fraction * fractions.current));
        });
    }
    run_without_gil(
        [&] {
            evaluate_retrieval(gallery_set, probe_set ? &*probe_set : nullptr, class_count, results,
                               fractions);
        },
        report_progress);

    py::dict fields;
    fields["average_precision"] = copy_probe_field(results, &ProbeMetrics::average_precision);
    fields["average_precision_at_r"] =
        copy_probe_field(results, &ProbeMetrics::average_precision_at_r);
    fields["r_precision"] = copy_probe_field(results, &ProbeMetrics::r_precision);
    fields["first_rank"] = copy_probe_field(results, &ProbeMetrics::first_rank);
    return fields;
}

}  // namespace

void register_retrieval(py::module_& module) {
    module.def("compute_probe_metrics", &compute_probe_metrics, py::arg("gallery"),
               py::arg("gallery_class_ids"), py::arg("gallery_source_ids"), py::arg("probes"),
               py::arg("probe_class_ids"), py::arg("probe_source_ids"), py::arg("class_count"),
               py::arg("progress"));
}

}  // namespace fisherkit::bindings
