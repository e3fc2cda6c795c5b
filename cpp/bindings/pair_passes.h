#pragma once

#include <functional>
#include <span>

#include "all_pairs/pair_passes.h"
#include "common.h"

namespace fisherkit::bindings {

void register_pair_passes(py::module_& module);

template <class T>
std::span<const T> get_array_span(const py::array& array) {
    return {get_checked_pointer<T>(array, array.size()), static_cast<std::size_t>(array.size())};
}

// Calls work(passes). `source` is a PairSet, or a Python object with the same passes as methods,
// which then reports its own progress.
void run_pair_passes(const py::object& source, const py::object& progress,
                     const std::function<void(PairPasses&)>& work);

// An int64 array with one row per pair, which Python views as records of three fields.
py::array pack_scored_pairs(const std::vector<ScoredPair>& pairs);

}  // namespace fisherkit::bindings
