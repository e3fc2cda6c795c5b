#include "plda/plda.h"

#include <pybind11/stl.h>

#include <string>

#include "models.h"
#include "plda/adaptation.h"
#include "plda/length_normalization.h"
#include "results.h"
#include "scoring/plda_features.h"
#include "statistics/buffered_statistics.h"

namespace fisherkit::bindings {
namespace {

using PldaOutputArray = py::array_t<double, py::array::c_style>;

py::tuple move_plda_to_numpy(Plda model) {
    const Index dimension_count = model.transform.rows();
    const Index feature_count = model.transform.cols();
    return get_result_types().plda.create(
        to_numpy(std::move(model.mean), {feature_count}),
        to_numpy(std::move(model.transform), {dimension_count, feature_count}),
        to_numpy(std::move(model.psi), {dimension_count}));
}

Plda copy_to_plda(const py::array& mean, const py::array& transform, const py::array& psi) {
    const Index feature_count = mean.size();
    const Index dimension_count = psi.size();
    return {
        Eigen::Map<const Vector>(get_checked_pointer<double>(mean, feature_count), feature_count),
        Eigen::Map<const Matrix>(
            get_checked_pointer<double>(transform, dimension_count * feature_count),
            dimension_count, feature_count),
        Eigen::Map<const Vector>(get_checked_pointer<double>(psi, dimension_count),
                                 dimension_count)};
}

// The caller holds the lock of `statistics`.
py::tuple solve_plda(BufferedClassStatistics& statistics, Index iteration_count,
                     const ShrinkageArgument& shrinkage) {
    return move_plda_to_numpy(run_without_gil([&] {
        return fit_plda(statistics.flush_buffer(), iteration_count, make_shrinkage(shrinkage));
    }));
}

// The caller holds the lock of `statistics`, and has checked its feature count.
py::tuple adapt_plda_to_statistics(const py::array& mean, const py::array& transform,
                                   const py::array& psi, BufferedClassStatistics& statistics,
                                   double within_scale, double between_scale) {
    const Plda model = copy_to_plda(mean, transform, psi);
    return move_plda_to_numpy(run_without_gil(
        [&] { return adapt_plda(model, statistics.flush_buffer(), within_scale, between_scale); }));
}

py::array normalize_row_lengths(const py::array& matrix, bool use_float32) {
    const MatrixView view = make_matrix_view(matrix);
    return visit_precision(use_float32, [&]<class T>(T) -> py::array {
        py::array_t<T> output({view.rows, view.cols});
        T* values = output.mutable_data();
        run_without_gil([&] { normalize_length(view, values); });
        return output;
    });
}

// The caller validates `used_indices`.
void write_plda_features(const py::array& mean, const py::array& transform, const py::array& psi,
                         const py::array& matrix, const std::string& name,
                         const py::array& used_indices, PldaRole role, const py::object& counts,
                         bool normalize_length, PldaOutputArray features, PldaOutputArray biases) {
    const Plda model = copy_to_plda(mean, transform, psi);
    const MatrixView view = make_matrix_view(matrix);
    const PldaInput input{view,
                          name,
                          std::span(get_checked_pointer<Index>(used_indices, used_indices.size()),
                                    used_indices.size()),
                          role,
                          get_checked_pointer<double>(counts, view.rows),
                          normalize_length};
    Eigen::Map<Matrix> feature_matrix(features.mutable_data(), features.shape(0),
                                      features.shape(1));
    double* bias_pointer = biases.mutable_data();
    run_without_gil([&] { prepare_plda_rows(model, input, feature_matrix, bias_pointer); });
}

}  // namespace

void register_plda(py::module_& module) {
    py::enum_<PldaRole>(module, "PldaRole")
        .value("SYMMETRIC", PldaRole::Symmetric)
        .value("ENROLLMENT", PldaRole::Enrollment)
        .value("TEST", PldaRole::Test);
    py::class_<PldaProjection>(module, "PldaProjection")
        .def(py::init([](const py::array& mean, const py::array& transform, const py::array& psi,
                         bool normalize_length) {
                 return std::make_unique<PldaProjection>(copy_to_plda(mean, transform, psi),
                                                         normalize_length);
             }),
             py::arg("mean"), py::arg("transform"), py::arg("psi"), py::arg("normalize_length"));
    module.def("solve_plda", &solve_plda, py::arg("statistics"), py::arg("iteration_count"),
               py::arg("shrinkage"));
    module.def("adapt_plda", &adapt_plda_to_statistics, py::arg("mean"), py::arg("transform"),
               py::arg("psi"), py::arg("statistics"), py::arg("within_scale"),
               py::arg("between_scale"));
    module.def("normalize_length", &normalize_row_lengths, py::arg("rows"), py::arg("use_float32"));
    module.def("prepare_plda_rows", &write_plda_features, py::arg("mean"), py::arg("transform"),
               py::arg("psi"), py::arg("rows"), py::arg("name"), py::arg("used_indices"),
               py::arg("role"), py::arg("counts"), py::arg("normalize_length"), py::arg("features"),
               py::arg("biases"));
}

}  // namespace fisherkit::bindings
