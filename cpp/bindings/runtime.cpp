// Connects the core to NumPy's sort functions and threadpoolctl.
#include "common.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <array>

#include "arrays/sort.h"
#include "simd/instruction_set.h"
#include "system/cgroups.h"
#include "system/machine.h"
#include "system/memory.h"
#include "system/parallel_time.h"
#include "system/threads.h"

extern "C" {
PYBIND11_EXPORT int fisherkit_get_num_threads() { return fisherkit::get_local_thread_limit(); }
PYBIND11_EXPORT void fisherkit_set_num_threads(int thread_count, bool is_main_thread) {
    fisherkit::set_thread_limit(thread_count, is_main_thread);
}
}

namespace fisherkit::bindings {
namespace {

// NOLINTNEXTLINE(*-value-param): pybind11 requires this signature
void translate_allocation_error(std::exception_ptr exception) {
    try {
        if (exception) std::rethrow_exception(exception);
    } catch (const OutOfMemoryError& error) {
        py::set_error(PyExc_MemoryError, error.what());
    } catch (const std::bad_alloc&) {
        py::set_error(
            PyExc_MemoryError,
            "the call ran out of memory: pass less data at once, or raise the process's limit");
    }
}

// NumPy's sort functions take raw buffers and need no GIL. NumPy documents their table as legacy,
// so each function is tested before it is installed.
template <class T>
void install_numpy_sort() {
    static const PyArray_ArrFuncs* const table =
        PyDataType_GetArrFuncs(reinterpret_cast<PyArray_Descr*>(py::dtype::of<T>().ptr()));
    if (table->sort[NPY_QUICKSORT] == nullptr) return;
    const auto sort = [](std::span<T> values) {
        if (values.size() > 1)
            table->sort[NPY_QUICKSORT](values.data(), std::ssize(values), nullptr);
    };
    std::array<T, 3> values{2, 3, 1};
    sort(values);
    if (values == std::array<T, 3>{1, 2, 3}) SortFunctions<T>::sort = sort;
}

}  // namespace

void register_runtime(py::module_& module) {
    if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
    install_numpy_sort<float>();
    install_numpy_sort<double>();
    install_numpy_sort<std::uint64_t>();
    py::register_exception<NonFiniteError>(module, "NonFiniteError", PyExc_ValueError);
    py::register_local_exception_translator(translate_allocation_error);
    module.def("read_cgroup_cpu_quota", &read_cgroup_cpu_quota, py::arg("filesystem_root") = "");
    module.def("read_cgroup_available_memory", &read_cgroup_available_memory,
               py::arg("filesystem_root"));
    module.def("get_available_memory", &get_available_memory);
    module.def("get_thread_limit", &get_thread_limit);
    module.def("get_parallel_seconds", [] { return get_parallel_time().wall_seconds; });
    module.def("get_parallel_cpu_seconds", [] { return get_parallel_time().cpu_seconds; });
    module.def("instruction_sets", [] {
        py::list names;
        for (const InstructionSet& set : list_instruction_sets()) names.append(set.name);
        return names;
    });
    module.def("use_instruction_set", &set_instruction_set, py::arg("name"));
}

}  // namespace fisherkit::bindings
