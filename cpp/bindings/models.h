// Conversions shared by the bindings of the statistics and the models.
#pragma once

#include <pybind11/stl.h>

#include <string>
#include <variant>

#include "common.h"
#include "lda/shrinkage.h"

namespace fisherkit::bindings {

// `matrix` is a NumPy array or a `SparseRows`.
inline MatrixView make_training_view(const py::object& matrix) {
    if (py::isinstance<py::array>(matrix)) return make_matrix_view(matrix);
    const auto [rows, cols] = matrix.attr("shape").cast<std::pair<Index, Index>>();
    const auto* row_offsets = get_checked_pointer<std::int64_t>(matrix.attr("indptr"), rows + 1);
    const auto* column_indices =
        get_checked_pointer<std::int64_t>(matrix.attr("indices"), row_offsets[rows]);
    const VectorView values = make_vector_view(matrix.attr("data"));
    return {values.buffer, rows, cols, 0, 0, {row_offsets, column_indices}};
}

// The Python layer guarantees that every class ID is below `class_count`.
inline LabeledRows make_labeled_rows(const py::object& matrix, const py::array& class_ids,
                                     Index class_count, const py::object& weights) {
    const MatrixView view = make_training_view(matrix);
    return {view, get_checked_pointer<ClassId>(class_ids, view.rows), class_count,
            get_checked_pointer<double>(weights, view.rows)};
}

// A fixed intensity, or "auto" for the OAS estimate.
using ShrinkageArgument = std::variant<double, std::string>;

inline Shrinkage make_shrinkage(const ShrinkageArgument& argument) {
    if (const double* intensity = std::get_if<double>(&argument)) return {.intensity = *intensity};
    return {.is_estimated = true};
}

template <class T = double>
RowMajorMatrix<T> copy_to_matrix(const py::array& array) {
    const MatrixView view = make_matrix_view(array);
    RowMajorMatrix<T> matrix = allocate_matrix<T>(view.rows, view.cols);
    copy_rows(view, Range{0, view.rows}, matrix.data(), view.cols);
    return matrix;
}

inline Vector copy_to_vector(const py::array& array) {
    const VectorView view = make_vector_view(array);
    Vector vector(view.size);
    return vector = Eigen::Map<const Vector>(read_contiguous(view, vector.data()), view.size);
}

inline ClassMeans copy_to_class_means(const py::array& means, const py::array& weights) {
    const MatrixView view = make_matrix_view(means);
    if (weights.size() != view.rows) {
        throw py::value_error("weights has " + std::to_string(weights.size()) +
                              " entries, but means has " + std::to_string(view.rows) + " rows");
    }
    ClassMeans classes(view.rows, view.cols);
    copy_rows(view, Range{0, view.rows}, classes.means().data(), view.cols);
    classes.weights() = copy_to_vector(weights);
    return classes;
}

inline py::array move_to_numpy(Matrix matrix) {
    const py::array::ShapeContainer shape{matrix.rows(), matrix.cols()};
    return to_numpy(std::move(matrix), shape);
}

inline py::array copy_to_numpy(const Eigen::Ref<const Vector>& vector) {
    return py::array_t<double>(vector.size(), vector.data());
}

}  // namespace fisherkit::bindings
