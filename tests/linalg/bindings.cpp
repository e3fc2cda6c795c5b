// Test-only bindings, built with FISHERKIT_TEST_BINDINGS. The public API cannot reach every shape
// of the products, or the difficult cases of the factorizations.
#include <optional>

#include "linalg/blas.h"
#include "linalg/qr.h"
#include "linalg/symmetric.h"
#include "models.h"

namespace fisherkit::bindings {
namespace {

template <class T>
py::object to_array_or_none(std::optional<RowMajorMatrix<T>> matrix) {
    if (!matrix) return py::none();
    const py::array::ShapeContainer shape{matrix->rows(), matrix->cols()};
    return to_numpy(std::move(*matrix), shape);
}

// A copy of an array, in the same order.
template <class T>
struct OperandCopy {
    explicit OperandCopy(const py::array& array)
        : is_column_major(make_matrix_view(array).is_column_major()),
          values(copy_to_matrix<T>(is_column_major ? py::array(array.attr("T")) : array)) {}

    [[nodiscard]] InputMatrixRef<T> get_view() const {
        return is_column_major ? InputMatrixRef<T>(values).transpose() : InputMatrixRef<T>(values);
    }

    bool is_column_major;
    RowMajorMatrix<T> values;
};

// Returns `initial` with a b assigned (mode 0), added (1) or subtracted (2). If b is None, the
// product is a a' in the lower triangle.
template <class T>
py::object compute_product(const py::array& initial, const py::array& a, const py::object& b,
                           int mode) {
    RowMajorMatrix<T> output = copy_to_matrix<T>(initial);
    const OperandCopy<T> left(a);
    const bool is_symmetric = b.is_none();
    const OperandCopy<T> other(is_symmetric ? a : py::array(b));
    const InputMatrixRef<T> right = is_symmetric ? other.get_view().transpose() : other.get_view();
    if (output.rows() != left.get_view().rows || left.get_view().cols != right.rows ||
        output.cols() != right.cols) {
        throw py::value_error("the shapes do not match");
    }
    run_without_gil([&] {
        if (is_symmetric)
            return syrk<T>(output, left.get_view(), static_cast<AccumulateMode>(mode));
        gemm<T>(output, left.get_view(), right, static_cast<AccumulateMode>(mode));
    });
    return to_array_or_none<T>(std::move(output));
}

template <class Function>
auto wrap_matrix_function(Function function) {
    return [function](const py::array& array) {
        Matrix matrix = copy_to_matrix(array);
        return to_array_or_none<double>(
            run_without_gil([&] { return function(std::move(matrix)); }));
    };
}

}  // namespace

void register_linalg(py::module_& module) {
    py::module_ linalg = module.def_submodule("linalg");
    linalg.def("multiply_floats", &compute_product<float>);
    linalg.def("multiply_doubles", &compute_product<double>);
    linalg.def("cholesky", wrap_matrix_function(compute_cholesky));
    linalg.def("inverse_cholesky", wrap_matrix_function([](Matrix s) {
                   return compute_inverse_cholesky(std::move(s), 0);
               }));
    linalg.def("triangular_root", wrap_matrix_function(compute_qr_r_factor));
    linalg.def("leading_eigenpairs", [](const py::array& symmetric, Index count) {
        Matrix matrix = copy_to_matrix(symmetric);
        Eigenpairs pairs =
            run_without_gil([&] { return compute_leading_eigenpairs(std::move(matrix), count); });
        return py::make_tuple(py::array_t<double>(pairs.values.size(), pairs.values.data()),
                              to_array_or_none<double>(std::move(pairs.vectors)));
    });
}

}  // namespace fisherkit::bindings
