#include "all_pairs/error_rates.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "all_pairs/score_histogram.h"
#include "arrays/sort.h"
#include "metrics/threshold_selection.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// The bracket capacity for the scores between two adjacent sampled scores. Their number rarely
// exceeds a tenth of it.
constexpr Index sample_interval_capacity = 1 << 20;
// Positives this rare are scored together with the sample, which saves two passes over them.
constexpr Index max_stored_positive_count = 1 << 22;
constexpr Index min_negatives_per_stored_positive = 1024;

double get_pair_count(const PairPasses& passes, TrialClass trial_class) {
    return static_cast<double>(passes.get_pair_counts()[trial_class]);
}

// The maximum error count k with k / pair_count <= max_rate, evaluated in float64.
double compute_max_error_count(double pair_count, double max_rate) {
    const auto is_next_too_many = [&](Index error_count) {
        return static_cast<double>(error_count + 1) / pair_count > max_rate;
    };
    return static_cast<double>(
        find_partition_point(static_cast<Index>(pair_count), is_next_too_many));
}

OperatingPoint make_operating_point(const PairPasses& passes, double threshold,
                                    AcceptedWeights accepted) {
    const double positive_count = get_pair_count(passes, Positive);
    return {threshold, accepted.tp / positive_count, accepted.fp / get_pair_count(passes, Negative),
            (positive_count - accepted.tp) / positive_count};
}

SortedClassScores<double> compute_histogram_at(PairPasses& passes, TrialClass trial_class,
                                               std::span<const double> thresholds) {
    std::vector<double> edges(thresholds.begin(), thresholds.end());
    std::erase_if(edges, [](double edge) { return std::isinf(edge); });
    std::ranges::sort(edges);
    return passes.compute_histogram(trial_class, edges);
}

double count_accepted(const SortedClassScores<double>& histogram, double threshold) {
    return histogram.get_accepted_weight(histogram.find_lower_bound(threshold));
}

Index choose_class_sample_size(const PairPasses& passes, TrialClass trial_class) {
    const PerClass<Index> counts = passes.get_pair_counts();
    return choose_sample_size(counts[trial_class], counts[Negative] + counts[Positive]);
}

std::vector<Crossing> select_class_crossings(const PairPasses& passes, TrialClass trial_class,
                                             std::span<const Criterion> criteria,
                                             std::vector<double> sample, const BracketScan& scan) {
    PerClass<Index> score_counts{};
    PerClass<std::vector<double>> samples;
    score_counts[trial_class] = passes.get_pair_counts()[trial_class];
    samples[trial_class] = std::move(sample);
    return select_crossings(criteria, score_counts, std::move(samples), scan);
}

// It changes sign just above the highest negative score that `max_fp_count` cannot accept.
Criterion make_false_positive_criterion(const PairPasses& passes, double max_fp_count) {
    return {0, 1, (max_fp_count + 0.5) / get_pair_count(passes, Negative)};
}

std::vector<OperatingPoint> find_points_without_positives(PairPasses& passes,
                                                          std::span<const double> max_fp_counts) {
    const double negative_count = get_pair_count(passes, Negative);
    std::vector<Criterion> criteria(max_fp_counts.size());
    std::ranges::transform(max_fp_counts, criteria.begin(), [&](double max_fp_count) {
        return make_false_positive_criterion(passes, std::min(max_fp_count, negative_count - 1));
    });
    const auto crossings = select_class_crossings(
        passes, Negative, criteria,
        passes.sample_scores({choose_class_sample_size(passes, Negative), 0})[Negative],
        [&](auto brackets) { return passes.summarize_brackets(Negative, brackets); });
    std::vector<OperatingPoint> points(crossings.size());
    for (std::size_t i = 0; i < points.size(); ++i) {
        const RocPoint point =
            max_fp_counts[i] < negative_count ? crossings[i].above : crossings[i].below;
        points[i] = {point.threshold + 0.0, std::nan(""), point.false_positive_rate, std::nan("")};
    }
    return points;
}

// Finds operating points in two steps: the highest negative score to reject, and then the next
// positive score above it, which is the threshold. Bracket summaries are cached to save passes over
// the negatives.
class OperatingPointSearch {
  public:
    explicit OperatingPointSearch(PairPasses& passes) : passes_(passes) {
        const auto [negative_count, positive_count] = passes.get_pair_counts();
        const bool stores_positives =
            positive_count <=
            std::min(max_stored_positive_count, negative_count / min_negatives_per_stored_positive);
        auto [negatives, positives] = passes.sample_scores(
            {choose_class_sample_size(passes, Negative), stores_positives ? positive_count : 0});
        negative_sample_ = std::move(negatives);
        if (!stores_positives) return;
        positives_.scores.resize(positives.size());
        // Adding 0.0 converts -0.0 to 0.0.
        std::ranges::transform(positives, positives_.scores.begin(),
                               [](double score) { return score + 0.0; });
        SortFunctions<double>::sort(positives_.scores);
        has_all_positives_ = true;
    }

    // For each maximum number of false positives, the highest negative score that must be rejected,
    // or -infinity if there is none.
    std::vector<double> find_negatives_to_reject(std::span<const double> max_fp_counts) {
        const double negative_count = get_pair_count(passes_, Negative);
        std::vector<Criterion> criteria;
        for (const double max_fp_count : max_fp_counts) {
            if (max_fp_count < negative_count)
                criteria.push_back(make_false_positive_criterion(passes_, max_fp_count));
        }
        const auto crossings = select_class_crossings(
            passes_, Negative, criteria, std::move(negative_sample_),
            [&](auto brackets) { return summarize_with_next_positives(brackets); });
        auto crossing = crossings.begin();
        std::vector<double> rejected_scores(max_fp_counts.size(), -infinity);
        for (std::size_t i = 0; i < max_fp_counts.size(); ++i) {
            if (max_fp_counts[i] < negative_count) rejected_scores[i] = crossing++->below.threshold;
        }
        return rejected_scores;
    }

    // The highest negative score below each threshold, or -infinity if there is none.
    std::vector<double> find_negatives_below(std::span<const double> thresholds) {
        std::vector<Bracket> brackets;
        for (const double threshold : thresholds) {
            double low = -infinity;
            for (const double score : negative_sample_)
                low = score < threshold ? std::max(low, score) : low;
            brackets.push_back({low, threshold, sample_interval_capacity});
        }
        for (bool is_subsampled = !brackets.empty(); std::exchange(is_subsampled, false);) {
            auto bracket = brackets.begin();
            for (const BracketSummary& summary : summarize_and_cache(brackets)) {
                const ClassBracketSummary& negatives = summary.classes[Negative];
                if (!negatives.inside_scores.empty())
                    bracket->low = std::ranges::max(negatives.inside_scores);
                is_subsampled = is_subsampled || negatives.log2_subsampling > 0;
                ++bracket;
            }
        }
        std::vector<double> rejected_scores(brackets.size());
        std::ranges::transform(brackets, rejected_scores.begin(), &Bracket::low);
        return rejected_scores;
    }

    // For each rejected negative score, the point at the next positive score above it.
    std::vector<OperatingPoint> find_points_above(const std::vector<double>& rejected_scores) {
        const SortedClassScores<double>& positives = bin_positives(rejected_scores);
        std::vector<double> uncached_thresholds;
        for (const double negative : rejected_scores) {
            const Index first_accepted = positives.find_upper_bound(negative);
            if (first_accepted < positives.size() &&
                !find_cached_count(positives.scores[first_accepted])) {
                uncached_thresholds.push_back(positives.scores[first_accepted]);
            }
        }
        SortedClassScores<double> negatives;
        if (!uncached_thresholds.empty())
            negatives = compute_histogram_at(passes_, Negative, uncached_thresholds);

        std::vector<OperatingPoint> points(rejected_scores.size(), reject_all_point);
        for (std::size_t i = 0; i < rejected_scores.size(); ++i) {
            const Index first_accepted = positives.find_upper_bound(rejected_scores[i]);
            if (first_accepted == positives.size()) continue;
            const double threshold = positives.scores[first_accepted];
            const std::optional<double> cached_count = find_cached_count(threshold);
            points[i] = make_operating_point(
                passes_, threshold,
                {positives.get_accepted_weight(first_accepted),
                 cached_count ? *cached_count : count_accepted(negatives, threshold)});
        }
        return points;
    }

  private:
    // The positive scores, at least as finely binned as by `thresholds`. Valid until the next call.
    const SortedClassScores<double>& bin_positives(std::span<const double> thresholds) {
        if (!has_all_positives_) positives_ = compute_histogram_at(passes_, Positive, thresholds);
        return positives_;
    }

    std::vector<BracketSummary> summarize_and_cache(std::span<const Bracket> brackets) {
        std::vector<BracketSummary> summaries = passes_.summarize_brackets(Negative, brackets);
        for (const BracketSummary& summary : summaries) {
            if (summary.classes[Negative].log2_subsampling == 0)
                cached_summaries_.push_back(summary);
        }
        return summaries;
    }

    // The final threshold is in its bracket or is the next positive score above it, so the same
    // pass also counts the negatives at that score.
    std::vector<BracketSummary> summarize_with_next_positives(std::span<const Bracket> brackets) {
        std::vector<double> highs(brackets.size());
        std::ranges::transform(brackets, highs.begin(), &Bracket::high);
        const SortedClassScores<double>& positives = bin_positives(highs);
        std::vector<Bracket> extended_brackets(brackets.begin(), brackets.end());
        for (const double high : highs) {
            const Index next = positives.find_upper_bound(high);
            if (next < positives.size())
                extended_brackets.push_back({positives.scores[next], positives.scores[next], 0});
        }
        return summarize_and_cache(extended_brackets);
    }

    // The number of negatives >= threshold, if a cached summary determines it.
    [[nodiscard]] std::optional<double> find_cached_count(double threshold) const {
        for (const BracketSummary& summary : cached_summaries_) {
            const ClassBracketSummary& negatives = summary.classes[Negative];
            if (threshold == summary.bracket.low)
                return static_cast<double>(negatives.count_at_or_above_low);
            if (threshold < summary.bracket.low || threshold > negatives.min_score_at_or_above_high)
                continue;
            const auto is_accepted = [&](double score) { return score >= threshold; };
            return static_cast<double>(negatives.count_at_or_above_high +
                                       std::ranges::count_if(negatives.inside_scores, is_accepted));
        }
        return std::nullopt;
    }

    PairPasses& passes_;
    std::vector<double> negative_sample_;
    SortedClassScores<double> positives_;
    bool has_all_positives_ = false;
    std::vector<BracketSummary> cached_summaries_;
};

}  // namespace

SortedScores<double> compute_binned_scores(PairPasses& passes) {
    const Index positive_count = passes.get_pair_counts()[Positive];
    require_memory(count_operations(positive_count, sizeof(double)) +
                       estimate_histogram_bytes(positive_count, get_thread_limit()),
                   "an ROC curve with this many positive pairs");
    SortedScores<double> curve;
    {
        const Buffer<double> scores = passes.collect_positive_scores();
        const Trials trials{VectorView::from_pointer(scores.data(), std::ssize(scores)), Positive};
        curve.positives = std::move(sort_trials<double>({&trials, 1}).positives);
    }
    curve.negatives = passes.compute_histogram(Negative, curve.positives.scores);
    return curve;
}

SortedScores<double> compute_scores_near_equal_error(PairPasses& passes, bool has_exact_positives) {
    const auto [below, above] =
        select_crossings(
            {&equal_error_criterion, 1}, passes.get_pair_counts(),
            passes.sample_scores({choose_class_sample_size(passes, Negative),
                                  choose_class_sample_size(passes, Positive)}),
            [&](auto brackets) { return passes.summarize_brackets(std::nullopt, brackets); })
            .front();
    const std::array points{RocPoint{1, 1, -infinity}, below, above, RocPoint{0, 0, infinity}};
    SortedScores<double> binned;
    for (const TrialClass trial_class : trial_classes) {
        const auto count_accepted_at = [&](const RocPoint& point) {
            const double rate =
                trial_class == Positive ? point.true_positive_rate : point.false_positive_rate;
            return std::round(rate * get_pair_count(passes, trial_class));
        };
        std::vector<double> scores;
        std::vector<double> accepted_counts;
        for (std::size_t i = 0; i + 1 < points.size(); ++i) {
            if (count_accepted_at(points[i]) == count_accepted_at(points[i + 1])) continue;
            scores.push_back(points[i].threshold);
            accepted_counts.push_back(count_accepted_at(points[i]));
        }
        accepted_counts.push_back(0);
        SortedClassScores<double>& class_scores = binned.get_class(trial_class);
        class_scores.scores.assign(scores.begin(), scores.end());
        class_scores.suffix_weights.assign(accepted_counts.begin(), accepted_counts.end());
        class_scores.is_binned = true;
    }
    if (has_exact_positives)
        binned.positives = compute_histogram_at(passes, Positive, std::array{below.threshold});
    return binned;
}

std::vector<OperatingPoint> find_points_at_thresholds(PairPasses& passes,
                                                      std::span<const double> thresholds) {
    const SortedClassScores<double> positives = compute_histogram_at(passes, Positive, thresholds);
    const SortedClassScores<double> negatives = compute_histogram_at(passes, Negative, thresholds);
    std::vector<OperatingPoint> points(thresholds.size());
    std::ranges::transform(thresholds, points.begin(), [&](double threshold) {
        return make_operating_point(
            passes, threshold,
            {count_accepted(positives, threshold), count_accepted(negatives, threshold)});
    });
    return points;
}

std::vector<OperatingPoint> find_points_at_fprs(PairPasses& passes,
                                                std::span<const double> max_fprs) {
    std::vector<double> max_fp_counts(max_fprs.size());
    std::ranges::transform(max_fprs, max_fp_counts.begin(), [&](double max_fpr) {
        return compute_max_error_count(get_pair_count(passes, Negative), max_fpr);
    });
    if (passes.get_pair_counts()[Positive] == 0)
        return find_points_without_positives(passes, max_fp_counts);
    OperatingPointSearch search(passes);
    return search.find_points_above(search.find_negatives_to_reject(max_fp_counts));
}

std::vector<OperatingPoint> find_points_at_fnrs(PairPasses& passes,
                                                std::span<const double> max_fnrs) {
    const double positive_count = get_pair_count(passes, Positive);
    std::vector<Criterion> criteria;
    for (const double max_fnr : max_fnrs) {
        if (max_fnr < 1)
            criteria.push_back(
                {1, 0, -(compute_max_error_count(positive_count, max_fnr) + 0.5) / positive_count});
    }
    const auto crossings = select_class_crossings(
        passes, Positive, criteria,
        passes.sample_scores({0, choose_class_sample_size(passes, Positive)})[Positive],
        [&](auto brackets) { return passes.summarize_brackets(Positive, brackets); });
    // Find the highest threshold that satisfies each FNR. Lowering it does not change the FPR until
    // it reaches the next negative score.
    auto crossing = crossings.begin();
    std::vector<double> max_thresholds(max_fnrs.size(), infinity);
    for (std::size_t i = 0; i < max_fnrs.size(); ++i) {
        if (max_fnrs[i] < 1) max_thresholds[i] = crossing++->below.threshold;
    }
    OperatingPointSearch search(passes);
    return search.find_points_above(search.find_negatives_below(max_thresholds));
}

}  // namespace fisherkit
