#pragma once

#include "common.h"

namespace fisherkit::bindings {

void register_text(py::module_& module);
void register_kaldi_archive(py::module_& module);

}  // namespace fisherkit::bindings
