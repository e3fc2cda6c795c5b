#pragma once

#include "common.h"

namespace fisherkit::bindings {

void register_counted_scores(py::module_& module);

}  // namespace fisherkit::bindings
