// The memory of the histogram pass, `LocalPasses::compute_histogram`.
#pragma once

#include "system/types.h"

namespace fisherkit {

// An upper bound, unless scores equal the thresholds.
double estimate_histogram_bytes(Index threshold_count, int thread_count);

}  // namespace fisherkit
