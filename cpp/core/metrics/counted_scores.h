// Counting sort for 8- and 16-bit scores. A counted class has one bin per bit pattern that occurs,
// whose weight is the number of its trials, so its size does not depend on the number of trials.
#pragma once

#include <cstdint>
#include <span>

#include "metrics/sorted_scores.h"

namespace fisherkit {

// A histogram of `codes`, whose type is UInt8 or UInt16 in native byte order, with 2^8 or 2^16
// bins. If `is_positive` is not null, the negatives' histogram is followed by the positives'.
Buffer<Index> count_codes(const VectorView& codes, const std::uint8_t* is_positive);

// `scores` must be ascending, with no NaN and no -0.0. `counts` must be positive integers.
SortedClassScores<float> make_counted_class(std::span<const float> scores,
                                            std::span<const double> counts);

// Repeats each counted score, as resampling requires.
SortedScores<float> expand_counted_scores(const SortedScores<float>& counted);

// `write_full_curve` for counted scores: one point per trial.
void write_counted_curve(const SortedScores<float>& counted, RocPoint* out);

}  // namespace fisherkit
