#include "scoring/reduction_selector.h"

#include <algorithm>

#include "scoring/pca_basis.h"
#include "scoring/scan_cost.h"

namespace fisherkit {
namespace {

// With fewer features, the bounds and the callback take most of the time.
constexpr Index min_pca_feature_count = 64;
// Real embeddings usually need three eighths of their coordinates.
constexpr int typical_reduction_level = 3;
// The required ratio of the saving at that level to the cost of the PCA and of the first trials.
constexpr double min_reduction_payoff = 8;
// A failed trial is repeated after at least this multiple of the time that it wasted.
constexpr double min_trial_interval_ratio = 16;
// Slow, because the thresholds of a top-k search keep rising, so a failed level may succeed later.
constexpr double trial_interval_growth = 1.4;
// The refine fraction of the current level is a moving average over about this many pairs.
constexpr double refine_average_pair_count = 1e6;
// A trial with fewer pairs, such as a corner of a triangle, is inconclusive.
constexpr Index min_trial_pair_count = 1 << 14;
// About the rows of one chunk and one tile.
constexpr double rotated_rows_per_trial = 640;

}  // namespace

ReductionSelector::ReductionSelector(const ScoringConfig& config, Precision precision,
                                     Index pair_count, Index rotation_count)
    : config_(config) {
    const Index feature_count = config.feature_count;
    if (precision == Exact || feature_count < min_pca_feature_count ||
        feature_count > max_pca_feature_count) {
        return;
    }
    const auto estimate_row_rotation = [&](int level) {
        return estimate_rotation_nanoseconds(feature_count) *
               static_cast<double>(count_level_coordinates(feature_count, level));
    };
    const auto estimate_filter_cost = [&](int level) {
        return estimate_filter_nanoseconds(precision,
                                           count_level_coordinates(feature_count, level)) +
               estimate_row_rotation(level) * static_cast<double>(rotation_count) /
                   static_cast<double>(pair_count);
    };
    trial_nanoseconds_ = rotated_rows_per_trial * estimate_row_rotation(typical_reduction_level);
    const double unreduced_cost = estimate_filter_nanoseconds(precision, feature_count);
    const double saving = (unreduced_cost - estimate_filter_cost(typical_reduction_level)) *
                          static_cast<double>(pair_count);
    if (saving < min_reduction_payoff * (estimate_pca_nanoseconds(feature_count) +
                                         reduction_level_count * trial_nanoseconds_)) {
        return;
    }
    candidates_.push_back({0, unreduced_cost});
    for (int level = 1; level < reduction_level_count; ++level) {
        // A level that saves less than 10% would lose its trial and hide the levels behind it.
        if (const double cost = estimate_filter_cost(level); cost < 0.9 * unreduced_cost) {
            candidates_.push_back({level, cost});
        }
    }
}

double ReductionSelector::estimate_cost(const Candidate& candidate) const {
    return candidate.filter_nanoseconds +
           estimate_refine_nanoseconds(config_, candidate.refine_fraction);
}

int ReductionSelector::choose_level() {
    const std::scoped_lock lock(mutex_);
    const double current_cost = estimate_cost(candidates_[current_]);
    for (const std::size_t index : {current_ + 1, current_ - 1}) {
        if (index >= candidates_.size()) continue;  // also if it wrapped around
        Candidate& neighbor = candidates_[index];
        if (elapsed_nanoseconds_ >= neighbor.next_trial_time &&
            neighbor.filter_nanoseconds < current_cost) {
            neighbor.next_trial_time = infinity;  // until `record_chunk`
            return neighbor.level;
        }
    }
    return candidates_[current_].level;
}

void ReductionSelector::record_chunk(int level, Index pair_count, Index refined_count) {
    const std::scoped_lock lock(mutex_);
    const auto index = static_cast<std::size_t>(
        std::ranges::find(candidates_, level, &Candidate::level) - candidates_.begin());
    Candidate& candidate = candidates_[index];
    const auto count = static_cast<double>(pair_count);
    const double fraction = static_cast<double>(refined_count) / std::max(count, 1.0);
    const double cost =
        candidate.filter_nanoseconds + estimate_refine_nanoseconds(config_, fraction);
    elapsed_nanoseconds_ += cost * count;
    if (index == current_) {
        candidate.refine_fraction +=
            (fraction - candidate.refine_fraction) * count / (count + refine_average_pair_count);
        // If the rows or the thresholds have changed, retreat without waiting for a trial.
        if (index > 0 && estimate_cost(candidates_[index - 1]) < estimate_cost(candidate)) {
            move_to(index - 1);
        }
        return;
    }
    if (candidate.next_trial_time != infinity) return;  // the level changed during this chunk
    if (pair_count < min_trial_pair_count) {
        candidate.next_trial_time = elapsed_nanoseconds_ + trial_nanoseconds_;
        return;
    }
    candidate.refine_fraction = fraction;
    const double excess = (cost - estimate_cost(candidates_[current_])) * count;
    candidate.trial_interval =
        std::max(trial_interval_growth * candidate.trial_interval,
                 min_trial_interval_ratio * (trial_nanoseconds_ + std::max(excess, 0.0)));
    candidate.next_trial_time = elapsed_nanoseconds_ + candidate.trial_interval;
    if (excess < 0) move_to(index);
}

void ReductionSelector::move_to(std::size_t index) {
    Candidate& previous = candidates_[current_];
    previous.trial_interval = min_trial_interval_ratio * trial_nanoseconds_;
    previous.next_trial_time = elapsed_nanoseconds_ + previous.trial_interval;
    current_ = index;
}

}  // namespace fisherkit
