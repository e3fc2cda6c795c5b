#include "calibration/sentinels.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <locale>
#include <map>
#include <sstream>
#include <stdexcept>

#include "system/threads.h"

namespace fisherkit {
namespace {

// In units of the robust scale. Gaussian scores stay below this.
constexpr double min_tail_size = 8;
constexpr double min_sentinel_size = 16;
// A tail is sparse if its count is within either of these limits.
constexpr Index max_isolated_count = 10;
constexpr double max_isolated_fraction = 0.01;
// Of n Cauchy scores above min_tail_size, one exceeds 100 n min_tail_size with probability 1%.
constexpr double max_tail_ratio = 100;

// The scores of one column whose sizes have the same binary exponent.
struct Octave {
    Index count = 0;
    double first_score = 0;
    bool is_constant = true;
};

using TailHistogram = std::map<int, Octave>;

// Calls visit(candidate) for each score of at least min_tail_size that the fit uses, in row order.
void visit_tail_scores(const LogisticLoss& loss, const LabeledScores& data, auto visit) {
    const Index column_count = data.scores.cols;
    const Index block_rows = ceil_div(1 << 12, column_count);
    Matrix block(block_rows, column_count);
    parallel_for_blocks(data.scores.rows, block_rows, 1, [&](Range rows, int) {
        copy_rows(data.scores, rows, block.data(), column_count);
        for (Index i = 0; i < rows.size; ++i) {
            for (Index j = 0; j < column_count; ++j) {
                const double size = loss.scalings()[j].compute_magnitude(block(i, j));
                if (size < min_tail_size || size > max_feature_magnitude) continue;
                if (data.get_weight(rows.first + i) == 0) continue;
                visit(SentinelCandidate{rows.first + i, j, block(i, j), size});
            }
        }
    });
}

// Whether the tail is sparse, and heavier than a Cauchy distribution's. It may have no single gap.
bool is_isolated_tail(const TailHistogram& histogram, Index row_count) {
    double count = 0;
    for (const auto& [exponent, octave] : histogram) count += static_cast<double>(octave.count);
    const double max_count = std::max<double>(
        max_isolated_count, max_isolated_fraction * static_cast<double>(row_count));
    return count > 0 && count <= max_count &&
           std::ldexp(1.0, histogram.rbegin()->first) >= max_tail_ratio * count * min_tail_size;
}

// The magnitude from which the column's scores are candidates, or infinity.
double find_candidate_threshold(const TailHistogram& histogram, Index row_count) {
    if (is_isolated_tail(histogram, row_count)) return min_sentinel_size;
    double threshold = infinity;
    for (auto octave = histogram.rbegin(); octave != histogram.rend(); ++octave) {
        const auto lower = std::next(octave);
        const int lower_exponent =
            lower == histogram.rend() ? std::ilogb(min_tail_size) - 1 : lower->first;
        // The gap must grow with the tail below it, because a heavy tail's extremes are far apart.
        // They do not repeat, so a smaller gap suffices for a repeated constant.
        const bool is_repeated = octave->second.is_constant && octave->second.count > 1;
        if (octave->first >= (is_repeated ? lower_exponent + 2 : 2 * lower_exponent + 1)) {
            threshold = std::ldexp(1.0, octave->first);
        }
    }
    return threshold;
}

}  // namespace

std::vector<SentinelCandidate> find_sentinel_candidates(const LogisticLoss& loss,
                                                        const LabeledScores& data) {
    if (loss.get_max_feature() < min_sentinel_size) return {};
    std::vector<TailHistogram> histograms(data.scores.cols);
    visit_tail_scores(loss, data, [&](const SentinelCandidate& candidate) {
        Octave& octave = histograms[candidate.column][std::ilogb(candidate.size)];
        if (octave.count++ == 0) octave.first_score = candidate.score;
        octave.is_constant = octave.is_constant && candidate.score == octave.first_score;
    });
    std::vector<double> thresholds(histograms.size());
    std::ranges::transform(histograms, thresholds.begin(), [&](const TailHistogram& histogram) {
        return find_candidate_threshold(histogram, data.scores.rows);
    });
    if (std::ranges::min(thresholds) == infinity) return {};

    std::vector<SentinelCandidate> candidates;
    visit_tail_scores(loss, data, [&](const SentinelCandidate& candidate) {
        if (candidate.size < thresholds[candidate.column]) return;
        if (candidates.empty() || candidates.back().row != candidate.row) {
            candidates.push_back(candidate);
        } else if (candidate.size > candidates.back().size) {
            candidates.back() = candidate;
        }
    });
    return candidates;
}

void throw_sentinel_error(const SentinelCandidate& sentinel, Index candidate_count,
                          Index column_count) {
    std::ostringstream message;
    message.imbue(std::locale::classic());
    message << "y_score has the outlier " << sentinel.score << " at row " << sentinel.row;
    if (column_count > 1) message << ", column " << sentinel.column;
    if (candidate_count > 1) message << " (" << candidate_count << " rows have outliers)";
    message << ", which distorts the calibration of the other trials. If it is a sentinel value "
               "for a failed trial, drop such trials; if it is informative, add a 0/1 column that "
               "marks such trials; otherwise clip or transform the scores";
    throw std::invalid_argument(message.str());
}

}  // namespace fisherkit
