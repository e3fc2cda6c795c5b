#pragma once

#include "common.h"

namespace fisherkit::bindings {

void register_retrieval(py::module_& module);

}  // namespace fisherkit::bindings
