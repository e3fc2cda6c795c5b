// dlib's routines for Python. Each returns (result, seconds), where the clock covers dlib's call
// alone and none of the copies around it.
#include <dlib/matrix.h>
#include <dlib/statistics/lda.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <chrono>
#include <vector>

#if !defined(DLIB_USE_BLAS) || !defined(DLIB_USE_LAPACK)
#error "A dlib without BLAS and LAPACK would be an unfair baseline"
#endif

namespace py = pybind11;

namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class Call>
double measure_seconds(Call call) {
    const auto start = std::chrono::steady_clock::now();
    call();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class T>
std::vector<T> to_vector(const Array<T>& values) {
    return {values.data(), values.data() + values.size()};
}

template <class T>
dlib::matrix<T> to_matrix(const Array<T>& rows) {
    return dlib::mat(rows.data(), rows.shape(0), rows.shape(1));
}

template <class T>
Array<T> to_array(const dlib::matrix<T>& matrix) {
    return Array<T>({matrix.nr(), matrix.nc()}, &matrix(0, 0));
}

py::tuple equal_error_rate(const Array<double>& low_vals, const Array<double>& high_vals) {
    const auto low = to_vector(low_vals);
    const auto high = to_vector(high_vals);
    std::pair<double, double> result;
    const double seconds = measure_seconds([&] { result = dlib::equal_error_rate(low, high); });
    return py::make_tuple(result, seconds);
}

py::tuple compute_roc_curve(const Array<double>& true_scores, const Array<double>& false_scores) {
    const auto positives = to_vector(true_scores);
    const auto negatives = to_vector(false_scores);
    std::vector<dlib::roc_point> curve;
    const double seconds =
        measure_seconds([&] { curve = dlib::compute_roc_curve(positives, negatives); });
    const Array<double> points({curve.size(), std::size_t{3}}, &curve[0].true_positive_rate);
    return py::make_tuple(points, seconds);
}

template <class T>
py::tuple compute_lda_transform(const Array<T>& rows, const Array<unsigned long>& row_labels,
                                unsigned long lda_dims, unsigned long extra_pca_dims) {
    auto matrix = to_matrix(rows);
    const auto labels = to_vector(row_labels);
    dlib::matrix<T, 0, 1> offset;
    const double seconds = measure_seconds(
        [&] { dlib::compute_lda_transform(matrix, offset, labels, lda_dims, extra_pca_dims); });
    return py::make_tuple(py::make_tuple(to_array(matrix), Array<T>(offset.size(), &offset(0))),
                          seconds);
}

// The randomized PCA inside compute_lda_transform, one direction per column.
Array<double> principal_directions(const Array<double>& centered_rows, unsigned long count) {
    constexpr unsigned long power_iterations = 4;  // as compute_lda_transform calls it
    dlib::matrix<double> left;
    dlib::matrix<double> values;
    dlib::matrix<double> right;
    dlib::svd_fast(to_matrix(centered_rows), left, values, right, count, power_iterations);
    return to_array(right);
}

}  // namespace

PYBIND11_MODULE(dlib_oracle, module) {
    module.def("equal_error_rate", &equal_error_rate);
    module.def("compute_roc_curve", &compute_roc_curve);
    module.def("compute_lda_transform", &compute_lda_transform<double>);
    module.def("compute_lda_transform", &compute_lda_transform<float>);
    module.def("principal_directions", &principal_directions);
}
