// Bindings for the scikit-learn estimator.
#include "lda/estimator.h"

#include <pybind11/stl.h>

#include <optional>
#include <string>

#include "lda/nonempty_columns.h"
#include "lda/prediction.h"
#include "models.h"
#include "system/cost_model.h"

namespace fisherkit::bindings {
namespace {

// Each field is None if the fit does not produce it.
struct EstimatorFit {
    py::object means, xbar, scalings, explained_variance_ratio, coef, intercept, covariance;
    py::object statistics = py::none();
};

py::object convert_fitted_attribute(FittedAttribute& attribute, bool is_vector = false) {
    if (attribute.values.size() == 0) return py::none();
    py::object array = move_to_numpy(std::move(attribute.values));
    if (attribute.is_float32) array = array.attr("astype")("float32");
    return is_vector ? array.attr("ravel")() : array;
}

// Converts an attribute that has a column for each feature, and restores the empty columns.
py::object convert_feature_attribute(FittedAttribute& attribute,
                                     const EstimatorAttributes& attributes,
                                     bool is_vector = false) {
    if (attributes.nonempty_columns.empty()) return convert_fitted_attribute(attribute, is_vector);
    const Index column_count = attributes.feature_count;
    py::array array;
    visit_precision(attribute.is_float32, [&]<class T>(T) {
        require_memory(count_operations(attribute.values.rows(), column_count, sizeof(T)),
                       "LDA on the columns of the sparse X");
        // NumPy's zeros take no memory or time until their pages are written.
        array = py::module_::import("numpy").attr("zeros")(
            py::make_tuple(attribute.values.rows(), column_count), py::dtype::of<T>());
        auto* output = static_cast<T*>(array.mutable_data());
        run_without_gil([&] {
            scatter_columns(attribute.values, attributes.nonempty_columns, output, column_count);
        });
    });
    return is_vector ? array.attr("ravel")() : py::object(array);
}

EstimatorFit make_estimator_fit(EstimatorAttributes attributes) {
    return {convert_feature_attribute(attributes.means, attributes),
            convert_feature_attribute(attributes.xbar, attributes, true),
            convert_feature_attribute(attributes.scalings, attributes).attr("T"),
            convert_fitted_attribute(attributes.explained_variance_ratio, true),
            convert_feature_attribute(attributes.coef, attributes),
            convert_fitted_attribute(attributes.intercept, true),
            convert_fitted_attribute(attributes.covariance)};
}

EstimatorOptions make_estimator_options(const std::string& solver, double shrinkage_intensity,
                                        bool use_oas, bool is_per_class,
                                        const py::array& class_indices, const py::array& priors,
                                        bool has_custom_priors, std::optional<Index> pca_dims,
                                        Index component_count, double tolerance,
                                        bool store_covariance, bool is_float32) {
    EstimatorSolver solver_type = EstimatorSolver::Svd;
    if (solver == "lsqr") solver_type = EstimatorSolver::Lsqr;
    if (solver == "eigen") solver_type = EstimatorSolver::Eigen;
    const auto* indices = get_checked_pointer<Index>(class_indices, class_indices.size());
    return {.solver = solver_type,
            .shrinkage = {.intensity = shrinkage_intensity, .is_estimated = use_oas},
            .is_per_class = is_per_class,
            .covariance_estimator = nullptr,
            .class_indices = {indices, indices + class_indices.size()},
            .priors = copy_to_vector(priors),
            .has_custom_priors = has_custom_priors,
            .pca_dims = pca_dims,
            .component_count = component_count,
            .tolerance = tolerance,
            .store_covariance = store_covariance,
            .is_float32 = is_float32};
}

// `estimate_covariance` is None, or maps a matrix to its covariance, which Python has validated.
EstimatorFit fit_estimator_to_rows(const py::object& rows, const py::array& class_ids,
                                   Index class_count, const py::object& weights,
                                   EstimatorOptions options,
                                   const py::object& estimate_covariance) {
    const LabeledRows data = make_labeled_rows(rows, class_ids, class_count, weights);
    if (!estimate_covariance.is_none()) {
        options.covariance_estimator = [&](Matrix samples) {
            Matrix covariance;
            run_with_gil([&] {
                covariance = copy_to_matrix(estimate_covariance(move_to_numpy(std::move(samples))));
            });
            return covariance;
        };
    }
    std::optional<BufferedClassStatistics> statistics;
    EstimatorFit fit = make_estimator_fit(
        run_without_gil([&] { return fit_estimator(data, options, statistics); }));
    if (statistics) fit.statistics = py::cast(std::move(*statistics));
    return fit;
}

EstimatorFit fit_estimator_to_statistics(BufferedClassStatistics& statistics,
                                         const EstimatorOptions& options) {
    return make_estimator_fit(
        run_without_gil([&] { return fit_estimator(statistics.flush_buffer(), options); }));
}

py::array predict_class_indices(const py::array& rows, const py::array& z, const py::array& m,
                                bool use_float32) {
    const MatrixView samples = make_matrix_view(rows);
    const MatrixView coefficients = make_matrix_view(z);
    const VectorView offsets = make_vector_view(m);
    if (coefficients.cols != samples.cols || coefficients.rows != offsets.size ||
        coefficients.rows == 0) {
        throw py::value_error(
            py::str("coef_ has shape {}, but X has {} features and intercept_ has {} entries: "
                    "coef_ needs a column per feature and a row per entry")
                .format(z.attr("shape"), samples.cols, offsets.size));
    }
    py::array_t<Index> class_indices(samples.rows);
    Index* output = class_indices.mutable_data();
    visit_precision(use_float32, [&]<class T>(T) {
        run_without_gil([&] { predict_classes<T>(samples, coefficients, offsets, output); });
    });
    return class_indices;
}

void apply_softmax_in_place(py::array& scores, double underflow_value) {
    const MatrixView view = make_matrix_view(scores);
    visit_precision(view.buffer.data_type == DataType::Float32, [&]<class T>(T) {
        get_checked_pointer<T>(scores, scores.size());
        auto* values = static_cast<T*>(scores.mutable_data());
        if (view.cols == 0) return;
        run_without_gil(
            [&] { apply_softmax(values, view.rows, view.cols, static_cast<T>(underflow_value)); });
    });
}

}  // namespace

void register_estimator(py::module_& module) {
    py::class_<EstimatorOptions>(module, "EstimatorOptions")
        .def(py::init(&make_estimator_options), py::arg("solver"), py::arg("shrinkage_intensity"),
             py::arg("use_oas"), py::arg("is_per_class"), py::arg("class_indices"),
             py::arg("priors"), py::arg("has_custom_priors"), py::arg("pca_dims"),
             py::arg("component_count"), py::arg("tolerance"), py::arg("store_covariance"),
             py::arg("is_float32"));
    py::class_<EstimatorFit>(module, "EstimatorFit")
        .def_readonly("means", &EstimatorFit::means)
        .def_readonly("xbar", &EstimatorFit::xbar)
        .def_readonly("scalings", &EstimatorFit::scalings)
        .def_readonly("explained_variance_ratio", &EstimatorFit::explained_variance_ratio)
        .def_readonly("coef", &EstimatorFit::coef)
        .def_readonly("intercept", &EstimatorFit::intercept)
        .def_readonly("covariance", &EstimatorFit::covariance)
        .def_readonly("statistics", &EstimatorFit::statistics);
    module.def("fit_estimator_to_rows", &fit_estimator_to_rows, py::arg("rows"),
               py::arg("class_ids"), py::arg("class_count"), py::arg("weights"), py::arg("options"),
               py::arg("estimate_covariance"));
    module.def("fit_estimator_to_statistics", &fit_estimator_to_statistics, py::arg("statistics"),
               py::arg("options"));
    module.def("predict_class_indices", &predict_class_indices, py::arg("rows"), py::arg("Z"),
               py::arg("M"), py::arg("use_float32"));
    module.def("apply_softmax", &apply_softmax_in_place, py::arg("scores"),
               py::arg("underflow_value"));
}

}  // namespace fisherkit::bindings
