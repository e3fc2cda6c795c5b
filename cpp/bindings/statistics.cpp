#include <numeric>
#include <vector>

#include "models.h"
#include "statistics/buffered_statistics.h"

namespace fisherkit::bindings {
namespace {

const ClassStatistics& flush_without_gil(BufferedClassStatistics& buffered) {
    return *run_without_gil([&] { return &buffered.flush_buffer(); });
}

// The order of this tuple is part of the pickle format.
py::tuple get_statistics_state(BufferedClassStatistics& buffered) {
    const ClassStatistics& statistics = flush_without_gil(buffered);
    const ClassMeans& class_means = statistics.class_means();
    std::vector<Index> class_ids(class_means.class_count());
    std::iota(class_ids.begin(), class_ids.end(), 0);
    const MeanCorrections corrections = class_means.copy_corrections(class_ids);
    return py::make_tuple(
        copy_to_numpy(class_means.weights()),
        move_to_numpy(evaluate_expression(class_means.means())),
        move_to_numpy(evaluate_expression(statistics.scatter().cross_product)),
        statistics.row_count(), buffered.is_all_float32(),
        move_to_numpy(statistics.scatter().factor),
        move_to_numpy(statistics.robust_statistics().table),
        py::array_t<Index>(std::ssize(corrections.class_ids), corrections.class_ids.data()),
        py::array_t<double>(std::ssize(corrections.values), corrections.values.data()));
}

void restore_corrections(ClassMeans& class_means, const py::array& class_ids,
                         const py::array& values) {
    const Vector ids = copy_to_vector(class_ids);
    const Vector corrections = copy_to_vector(values);
    if (corrections.size() != ids.size() * class_means.feature_count() ||
        !(ids.array() >= 0 && ids.array() < static_cast<double>(class_means.class_count())).all()) {
        throw py::value_error(
            "the pickled LdaStatistics is corrupt: its mean corrections do not match its class "
            "means");
    }
    class_means.set_corrections(
        {{ids.begin(), ids.end()}, {corrections.begin(), corrections.end()}});
}

BufferedClassStatistics restore_statistics(const py::tuple& state) {
    ClassMeans class_means = copy_to_class_means(state[1], state[0]);
    ClassStatistics::Scatter scatter{copy_to_matrix(state[2]), copy_to_matrix(state[5])};
    RobustColumnStatistics robust_statistics(0);
    robust_statistics.table = copy_to_matrix(state[6]);
    const Index feature_count = class_means.feature_count();
    if (scatter.cross_product.rows() != feature_count ||
        scatter.cross_product.cols() != feature_count || scatter.factor.cols() != feature_count ||
        robust_statistics.table.rows() != RobustColumnStatistics::field_count ||
        robust_statistics.table.cols() != feature_count) {
        throw py::value_error(
            "the pickled LdaStatistics is corrupt: its arrays have inconsistent shapes");
    }
    constexpr std::size_t format_2_field_count = 7;
    if (state.size() == format_2_field_count) {
        // Format 2 inferred float32_fraction from the values, and has no corrections.
        robust_statistics.set_float32_fraction(state[4].cast<bool>() ? 1 : 0);
    } else {
        restore_corrections(class_means, state[7], state[8]);
    }
    return {ClassStatistics(std::move(class_means), std::move(scatter),
                            std::move(robust_statistics), state[3].cast<Index>()),
            state[4].cast<bool>()};
}

}  // namespace

// The Python layer holds a lock around every call.
void register_statistics(py::module_& module) {
    using Statistics = BufferedClassStatistics;
    py::class_<Statistics>(module, "Statistics")
        .def(py::init([](Index feature_count) {
                 return Statistics(ClassStatistics(feature_count), true);
             }),
             py::arg("feature_count"))
        .def(py::pickle(&get_statistics_state, &restore_statistics))
        .def_property_readonly("feature_count", &Statistics::feature_count)
        .def_property_readonly("class_count", &Statistics::class_count)
        .def_property_readonly("is_all_float32", &Statistics::is_all_float32)
        .def("class_weights",
             [](Statistics& self) {
                 return copy_to_numpy(flush_without_gil(self).class_means().weights());
             })
        .def("class_means",
             [](Statistics& self) {
                 return move_to_numpy(flush_without_gil(self).class_means().means());
             })
        .def(
            "add",
            [](Statistics& self, const py::object& matrix, const py::array& class_ids,
               Index class_count, const py::object& weights, bool allow_buffering) {
                const LabeledRows samples =
                    make_labeled_rows(matrix, class_ids, class_count, weights);
                run_without_gil([&] { self.add(samples, allow_buffering); });
            },
            py::arg("rows"), py::arg("class_ids"), py::arg("class_count"), py::arg("weights"),
            py::arg("allow_buffering"))
        .def(
            "merge",
            [](Statistics& self, Statistics& other, const py::array& class_ids, Index class_count) {
                const auto* ids = get_checked_pointer<ClassId>(class_ids, other.class_count());
                run_without_gil([&] { self.merge(other, ids, class_count); });
            },
            py::arg("other"), py::arg("class_ids"), py::arg("class_count"));
}

}  // namespace fisherkit::bindings
