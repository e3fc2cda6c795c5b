// Helpers for all bindings: views of NumPy arrays, and calls into the core without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdint>
#include <memory>
#include <utility>

#include "arrays/array_view.h"
#include "gil.h"
#include "system/execution_context.h"

namespace py = pybind11;

namespace fisherkit::bindings {

void register_runtime(py::module_& module);
void register_labels(py::module_& module);
void register_linalg(py::module_& module);
void register_statistics(py::module_& module);
void register_lda(py::module_& module);
void register_estimator(py::module_& module);
void register_class_means(py::module_& module);
void register_plda(py::module_& module);
void register_calibration(py::module_& module);
void register_selection(py::module_& module);
void register_scores(py::module_& module);
void register_embeddings(py::module_& module);
void register_pairs(py::module_& module);

// py::array arguments are never converted or copied. The caller's reference keeps an array alive,
// and NumPy does not resize an array that has other references.
VectorView make_vector_view(const py::array& array);
MatrixView make_matrix_view(const py::array& array);

// Returns the data of a C-contiguous, aligned array of `size` elements of type T, or null for None.
template <class T>
const T* get_checked_pointer(const py::handle& array, Index size) {
    if (array.is_none()) return nullptr;
    const auto typed_array = py::reinterpret_borrow<py::array>(array);
    if (!py::isinstance<py::array_t<T, py::array::c_style>>(array) || typed_array.size() != size ||
        reinterpret_cast<std::uintptr_t>(typed_array.data()) % alignof(T) != 0) {
        throw py::type_error("expected an aligned, C-contiguous array of " + std::to_string(size) +
                             " elements of dtype " + std::string(py::str(py::dtype::of<T>())));
    }
    return static_cast<const T*>(typed_array.data());
}

// Transfers ownership of a container's elements to a NumPy array, without copying them.
template <class Container>
py::array to_numpy(Container container, py::array::ShapeContainer shape) {
    auto owned = std::make_unique<Container>(std::move(container));
    const auto* data = owned->data();
    const py::capsule owner(owned.get(),
                            [](void* pointer) { delete static_cast<Container*>(pointer); });
    std::ignore = owned.release();
    return py::array(py::dtype::of<std::remove_cvref_t<decltype(*data)>>(), std::move(shape), data,
                     owner);
}

// Calls work() without the GIL. It is reacquired periodically to handle signals and to call
// progress(fraction).
template <class Work>
auto run_without_gil(Work&& work, py::handle progress = py::none()) {
    const ExecutionContext context([progress](double fraction) {
        run_with_gil([&] {
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
            if (!progress.is_none()) progress(fraction);
        });
    });
    const GilRelease gil_release;
    return work();
}

// Calls visitor(float{}) or visitor(double{}).
template <class Visitor>
auto visit_precision(bool use_float32, Visitor&& visitor) {
    return use_float32 ? visitor(float{}) : visitor(double{});
}

}  // namespace fisherkit::bindings
