#include "gil.h"

#include <pybind11/pybind11.h>

#include <utility>

namespace fisherkit::bindings {
namespace {

// Null while the thread holds the GIL, and on the core's worker threads.
thread_local PyThreadState* saved_thread_state = nullptr;

void release_gil() { saved_thread_state = PyEval_SaveThread(); }

void acquire_gil() { PyEval_RestoreThread(std::exchange(saved_thread_state, nullptr)); }

}  // namespace

GilRelease::GilRelease() { release_gil(); }

GilRelease::~GilRelease() { acquire_gil(); }

void run_with_gil(const std::function<void()>& function) {
    if (saved_thread_state == nullptr) {
        const pybind11::gil_scoped_acquire gil;
        function();
        return;
    }
    struct GilAcquire {
        GilAcquire() { acquire_gil(); }
        ~GilAcquire() { release_gil(); }
    } const gil;
    function();
}

}  // namespace fisherkit::bindings
