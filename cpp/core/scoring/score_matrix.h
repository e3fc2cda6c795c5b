#pragma once

#include "scoring/score_type.h"

namespace fisherkit {

// Writes the score of each row of `enroll` with each row of `test`; distances are not negated. The
// scores may differ from the exact kernel's by the rounding error of a gemm in the rows' precision.
void compute_score_matrix(const Embeddings& enroll, const Embeddings& test, double* output);

}  // namespace fisherkit
