// Resamples are evaluated in batches, with one SIMD lane each. Vector sums over blocks of trials
// locate each resample's threshold, and only the block that contains it is searched trial by trial.
#include "all_pairs/pair_bootstrap.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "metrics/draws.h"
#include "metrics/roc_traversal.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index resamples_per_batch = 32;  // their draw counts of an identity fill a cache line
using LaneCounts = std::array<std::uint16_t, resamples_per_batch>;
constexpr Index trials_per_sum = std::numeric_limits<std::uint16_t>::max() / max_trial_draw_count;
constexpr Index sums_per_cancellation_check = 1 << 10;
constexpr double nanoseconds_per_batched_trial = 2;

// The number of times that a trial is drawn in one lane.
FISHERKIT_KERNEL std::uint16_t count_trial_draws(std::uint16_t count, std::uint16_t second_count) {
    return std::min<std::uint16_t>(static_cast<std::uint16_t>(count * second_count),
                                   max_trial_draw_count);
}

// The two identities of a positive are the same, and are drawn together.
template <TrialClass trial_class>
FISHERKIT_KERNEL void sum_trial_draws(const SortedClassScores<double>* trials, Range range,
                                      const LaneCounts* draws, LaneCounts* output) {
    LaneCounts sums{};
    for (Index i = range.first; i < range.end(); ++i) {
        const LaneCounts& first = draws[trials->group_ids[i]];
        const LaneCounts& second = draws[trials->second_group_ids[i]];
#pragma omp simd
        for (Index lane = 0; lane < resamples_per_batch; ++lane) {
            sums[lane] += trial_class == Positive ? first[lane]
                                                  : count_trial_draws(first[lane], second[lane]);
        }
    }
    *output = sums;
}

// The most false positives whose rate, as a rounded quotient, does not exceed `max_fpr`.
Index count_allowed_negatives(Index negative_count, double max_fpr) {
    return find_partition_point(negative_count, [&](Index count) {
        return static_cast<double>(count + 1) / static_cast<double>(negative_count) > max_fpr;
    });
}

}  // namespace

// One thread's state. A lane accepts the positives above its highest rejected negative.
class ResampleBatch {
  public:
    explicit ResampleBatch(const PairBootstrap& bootstrap)
        : bootstrap_(bootstrap),
          positives_(bootstrap.scores_.positives),
          negatives_(bootstrap.scores_.negatives),
          min_score_(std::min(positives_.scores.front(), negatives_.scores.front())),
          max_score_(std::max(positives_.scores.back(), negatives_.scores.back())) {}

    void evaluate(double max_fpr, std::span<const std::uint64_t> seeds,
                  const ResamplingOptions& options, double* tprs) {
        draws_.resize(bootstrap_.positive_counts_.size());
        std::ranges::fill(draws_, LaneCounts{});
        resamples_.clear();
        for (const std::uint64_t seed : seeds) add_resample(max_fpr, Random(seed), options);
        find_rejected_scores();
        count_accepted_positives();
        for (const Resample& resample : resamples_) *tprs++ = compute_tpr(resample);
    }

  private:
    struct Resample {
        Index lane;
        PseudoObservations pseudo_positives;
        Index positive_count;  // without the pseudo-observations
        // The number of stored negatives that may still be accepted.
        Index remaining_negative_count;
        // The highest rejected negative: minus infinity if there is none, and NaN while unknown.
        double rejected_score = std::numeric_limits<double>::quiet_NaN();
        Index first_accepted_positive = 0;
        Index accepted_count = 0;
    };

    void add_resample(double max_fpr, Random random, const ResamplingOptions& options) {
        PseudoObservations pseudo_negatives =
            draw_pseudo_observation_count(bootstrap_.negative_count_, random);
        Resample resample{std::ssize(resamples_),
                          draw_pseudo_observation_count(positives_.size(), random)};
        pseudo_negatives.count *= options.cluster_sizes[Negative];
        resample.pseudo_positives.count *= options.cluster_sizes[Positive];
        Index negative_count = 0;
        while (negative_count == 0 || resample.positive_count == 0) {  // redraw if a class is empty
            const DrawCounts counts =
                draw_group_counts(std::ssize(draws_), true, options.draw_fraction, random);
            negative_count = bootstrap_.groups_.count_negatives(counts);
            resample.positive_count = 0;
            for (std::size_t group = 0; group < counts.size(); ++group) {
                draws_[group][resample.lane] = counts[group];
                resample.positive_count += counts[group] * bootstrap_.positive_counts_[group];
            }
        }
        const Index total = negative_count + pseudo_negatives.count;
        const Index allowed_count = count_allowed_negatives(total, max_fpr);
        resample.remaining_negative_count =
            allowed_count - (pseudo_negatives.is_at_maximum ? pseudo_negatives.count : 0);
        if (allowed_count == total) {
            resample.rejected_score = -infinity;
        } else if (resample.remaining_negative_count < 0) {
            resample.rejected_score = max_score_;
        } else if (resample.remaining_negative_count >= negative_count &&
                   negatives_.size() == bootstrap_.negative_count_) {
            resample.rejected_score = min_score_;  // only pseudo-observations are rejected
        }
        resamples_.push_back(resample);
    }

    // Calls visit(block, sums) on blocks of trials from the highest, while it returns true.
    template <TrialClass trial_class, class Visit>
    void visit_blocks(Visit visit) const {
        const SortedClassScores<double>& trials = bootstrap_.scores_.get_class(trial_class);
        for (Index index = ceil_div(trials.size(), trials_per_sum) - 1; index >= 0; --index) {
            const Range block = Range::get_block(trials.size(), trials_per_sum, index);
            LaneCounts sums;
            dispatch_simd<sum_trial_draws<trial_class>>(&trials, block, draws_.data(), &sums);
            if (!visit(block, sums)) return;
            if (index % sums_per_cancellation_check == 0) check_cancellation();
        }
    }

    void find_rejected_scores() {
        visit_blocks<Negative>([&](Range block, const LaneCounts& sums) {
            bool is_any_unknown = false;
            for (Resample& resample : resamples_) {
                if (!std::isnan(resample.rejected_score)) continue;
                if (std::cmp_less_equal(sums[resample.lane], resample.remaining_negative_count)) {
                    resample.remaining_negative_count -= sums[resample.lane];
                    is_any_unknown = true;
                } else {
                    find_rejected_score(block, resample);
                }
            }
            return is_any_unknown;
        });
    }

    void find_rejected_score(Range block, Resample& resample) const {
        Index i = block.end();
        while (resample.remaining_negative_count >= 0) {
            --i;
            resample.remaining_negative_count -=
                count_trial_draws(draws_[negatives_.group_ids[i]][resample.lane],
                                  draws_[negatives_.second_group_ids[i]][resample.lane]);
        }
        resample.rejected_score = negatives_.scores[i];
    }

    void count_accepted_positives() {
        Index first_accepted = positives_.size();
        for (Resample& resample : resamples_) {
            resample.first_accepted_positive = positives_.find_upper_bound(resample.rejected_score);
            first_accepted = std::min(first_accepted, resample.first_accepted_positive);
        }
        visit_blocks<Positive>([&](Range block, const LaneCounts& sums) {
            for (Resample& resample : resamples_) {
                if (resample.first_accepted_positive <= block.first) {
                    resample.accepted_count += sums[resample.lane];
                    continue;
                }
                for (Index i = resample.first_accepted_positive; i < block.end(); ++i) {
                    resample.accepted_count += draws_[positives_.group_ids[i]][resample.lane];
                }
            }
            return first_accepted < block.first;
        });
    }

    [[nodiscard]] double compute_tpr(const Resample& resample) const {
        if (std::isnan(resample.rejected_score)) return resample.rejected_score;
        const PseudoObservations& pseudo = resample.pseudo_positives;
        // The lowest score of all pairs may not be stored, but it exceeds no rejected score.
        const bool is_accepted = pseudo.is_at_maximum ? max_score_ > resample.rejected_score
                                                      : resample.rejected_score == -infinity;
        return static_cast<double>(resample.accepted_count + (is_accepted ? pseudo.count : 0)) /
               static_cast<double>(resample.positive_count + pseudo.count);
    }

    const PairBootstrap& bootstrap_;
    const SortedClassScores<double>& positives_;
    const SortedClassScores<double>& negatives_;
    double min_score_;  // of the stored trials
    double max_score_;
    Buffer<LaneCounts> draws_;  // per identity
    std::vector<Resample> resamples_;
};

PairBootstrap::PairBootstrap(SortedScores<double> scores, GroupSizes groups)
    : scores_(std::move(scores)),
      groups_(std::move(groups)),
      positive_counts_(groups_.sizes.size()),
      negative_count_(groups_.count_negatives(DrawCounts(groups_.sizes.size(), 1))) {
    for (const ClassId group : scores_.positives.group_ids) ++positive_counts_[group];
}

SamplingUnits PairBootstrap::compute_units(TrialClass trial_class) const {
    return trial_class == Positive || scores_.negatives.size() == negative_count_
               ? compute_sampling_units(scores_, trial_class)
               : estimate_negative_units(scores_.negatives, groups_);
}

double PairBootstrap::compute_tpr(double max_fpr) const {
    const Index allowed_count = count_allowed_negatives(negative_count_, max_fpr);
    if (allowed_count == negative_count_) return 1;
    const Index rejected_index = scores_.negatives.size() - 1 - allowed_count;
    if (rejected_index < 0) return std::numeric_limits<double>::quiet_NaN();
    return scores_.positives.compute_acceptance_rate(
        scores_.positives.find_upper_bound(scores_.negatives.scores[rejected_index]));
}

std::vector<double> PairBootstrap::resample_tprs(double max_fpr,
                                                 std::span<const std::uint64_t> seeds,
                                                 const ResamplingOptions& options) const {
    const Index batch_count = ceil_div(std::ssize(seeds), resamples_per_batch);
    const int thread_count = choose_thread_count(
        nanoseconds_per_batched_trial * static_cast<double>(batch_count) *
        static_cast<double>(scores_.size() + resamples_per_batch * scores_.group_count));
    require_memory(static_cast<double>(thread_count * scores_.group_count) * sizeof(LaneCounts),
                   "resampling this many identities");
    std::vector<ResampleBatch> batches(thread_count, ResampleBatch(*this));
    std::vector<double> tprs(seeds.size());
    begin_pass(std::ssize(seeds));
    parallel_for_blocks(
        std::ssize(seeds), resamples_per_batch, thread_count, [&](Range block, int worker) {
            batches[worker].evaluate(max_fpr, seeds.subspan(block.first, block.size), options,
                                     &tprs[block.first]);
            check_cancellation(block.size);
        });
    return tprs;
}

}  // namespace fisherkit
