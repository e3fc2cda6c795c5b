#pragma once

#include "common.h"

namespace fisherkit::bindings {

void register_pair_bootstrap(py::module_& module);

}  // namespace fisherkit::bindings
