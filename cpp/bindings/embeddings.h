#pragma once

#include "common.h"
#include "scoring/score_type.h"

namespace fisherkit::bindings {

// Returns a view of a Python `PreparedEmbeddings`, which must outlive the result.
Embeddings make_embeddings_view(const py::handle& prepared);

}  // namespace fisherkit::bindings
