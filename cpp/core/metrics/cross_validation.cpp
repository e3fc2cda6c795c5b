// The training folds are not sorted: their counts are the pooled counts minus the test fold's.
#include "metrics/cross_validation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>

#include "linalg/tolerances.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr double search_nanoseconds_per_fold = 1e4;
// Rows sorted by label give a total variation distance of at least this, for any number of folds.
constexpr double max_fold_distance = 0.5;
// At a distance d, accuracy is biased by about 0.6 d^2 / (k - 1) for k folds (Gaussian scores 1.5
// standard deviations apart). This limit on d / sqrt(k - 1) keeps that near 0.006.
constexpr double max_scaled_fold_distance = 0.1;
// With this many distinct orders of the labels, a shuffle is sorted with a probability of 1e-3.
constexpr double min_order_count = 2000;

// std::nullopt accepts no trial. Infinity would accept the scores that are infinite.
using Threshold = std::optional<double>;

// The first `size % fold_count` folds have one more row, as in scikit-learn's KFold.
Range get_fold_rows(Index fold, Index fold_count, Index size) {
    const Index remainder = size % fold_count;
    return {fold * (size / fold_count) + std::min(fold, remainder),
            size / fold_count + Index{fold < remainder}};
}

Trials slice_trials(const Trials& trials, Range rows) {
    return {trials.scores.slice(rows), Negative, trials.is_positive + rows.first,
            trials.weights == nullptr ? nullptr : trials.weights + rows.first};
}

template <class T>
double compute_total_weight(const SortedScores<T>& scores) {
    return scores.positives.get_total_weight() * scores.positives.weight_scale +
           scores.negatives.get_total_weight() * scores.negatives.weight_scale;
}

// The trials of `pooled` that are not in `fold`.
template <class T>
class TrainingFolds {
  public:
    TrainingFolds(const SortedScores<T>& pooled, const SortedScores<T>& fold)
        : pooled_(pooled), fold_(fold) {
        // Equal weights are rescaled to 1, so that ties in accuracy are exact.
        const bool has_equal_weights =
            !pooled.positives.is_weighted() && !pooled.negatives.is_weighted() &&
            pooled.positives.weight_scale == pooled.negatives.weight_scale;
        weight_scale_ = has_equal_weights ? pooled.positives.weight_scale : 1;
    }

    [[nodiscard]] Threshold find_best_threshold() const {
        BestCandidate best;
        if (const Index size = pooled_.positives.size(); size > 0) {
            const Candidate lowest = make_candidate(0);
            const Candidate highest = make_candidate(size - 1);
            best.update(highest);
            best.update(lowest);
            search_between(lowest, highest, best);
        }
        if (!best.score) return std::nullopt;
        const Threshold accepted = find_min_at_or_above(*best.score);
        const Threshold rejected = find_max_below(*best.score);
        if (!accepted) return std::nullopt;
        if (!rejected) return -infinity;
        // The midpoint equals `rejected` if that is -infinity or the two are adjacent floats.
        const double middle = std::midpoint(*rejected, *accepted);
        return middle > *rejected ? middle : *accepted;
    }

  private:
    // The optimal threshold is the score of a positive. `index` is among the sorted positives.
    struct Candidate {
        Index index;
        double score;
        double true_positives;
        double false_positives;
    };

    // `gain` is the weight of the correct decisions, relative to accepting no trial.
    struct BestCandidate {
        double gain = 0;
        Threshold score;

        [[nodiscard]] bool is_worse_than(double other_gain, double other_score) const {
            return other_gain > gain || (other_gain == gain && score && other_score > *score);
        }
        void update(const Candidate& next) {
            if (is_worse_than(next.true_positives - next.false_positives, next.score))
                *this = {next.true_positives - next.false_positives, next.score};
        }
    };

    [[nodiscard]] Candidate make_candidate(Index index) const {
        const double score = pooled_.positives.scores[index];
        const auto get_accepted = [&](const SortedClassScores<T>& trials) {
            return trials.get_accepted_weight(trials.find_lower_bound(score)) *
                   (trials.weight_scale / weight_scale_);
        };
        return {index, score, get_accepted(pooled_.positives) - get_accepted(fold_.positives),
                get_accepted(pooled_.negatives) - get_accepted(fold_.negatives)};
    }

    // Branch and bound: a threshold between `low` and `high` accepts at most the positives of
    // `low` and at least the negatives of `high`. That bound prunes most of the scores.
    // NOLINTNEXTLINE(misc-no-recursion)
    void search_between(const Candidate& low, const Candidate& high, BestCandidate& best) const {
        if (high.index - low.index < 2 || low.score == high.score) return;
        if (!best.is_worse_than(low.true_positives - high.false_positives, high.score)) return;
        const Candidate middle = make_candidate(std::midpoint(low.index, high.index));
        best.update(middle);
        if (high.index - low.index > candidates_per_cancellation_check) check_cancellation();
        if (low.true_positives - middle.false_positives >
            middle.true_positives - high.false_positives) {
            search_between(low, middle, best);
            search_between(middle, high, best);
        } else {
            search_between(middle, high, best);
            search_between(low, middle, best);
        }
    }

    // The test scores are a subsequence of the pooled scores, so the first mismatch is a training
    // score.
    [[nodiscard]] Threshold find_min_at_or_above(double score) const {
        Threshold lowest;
        for (const TrialClass trial_class : trial_classes) {
            const SortedClassScores<T>& pooled = pooled_.get_class(trial_class);
            const SortedClassScores<T>& fold = fold_.get_class(trial_class);
            const auto mismatch =
                std::mismatch(pooled.scores.begin() + pooled.find_lower_bound(score),
                              pooled.scores.end(),
                              fold.scores.begin() + fold.find_lower_bound(score), fold.scores.end())
                    .first;
            if (mismatch != pooled.scores.end() && (!lowest || *mismatch < *lowest))
                lowest = *mismatch;
        }
        return lowest;
    }

    [[nodiscard]] Threshold find_max_below(double score) const {
        Threshold highest;
        for (const TrialClass trial_class : trial_classes) {
            const SortedClassScores<T>& pooled = pooled_.get_class(trial_class);
            const SortedClassScores<T>& fold = fold_.get_class(trial_class);
            const auto mismatch =
                std::mismatch(pooled.scores.rend() - pooled.find_lower_bound(score),
                              pooled.scores.rend(),
                              fold.scores.rend() - fold.find_lower_bound(score), fold.scores.rend())
                    .first;
            if (mismatch != pooled.scores.rend() && (!highest || *mismatch > *highest))
                highest = *mismatch;
        }
        return highest;
    }

    static constexpr Index candidates_per_cancellation_check = 1 << 16;

    const SortedScores<T>& pooled_;
    const SortedScores<T>& fold_;
    double weight_scale_;
};

template <class T>
Threshold find_training_threshold(Range rows, const SortedScores<T>& fold,
                                  const SortedScores<T>& pooled, Trials trials) {
    if (compute_total_weight(fold) <
        (1 - min_training_weight_fraction) * compute_total_weight(pooled)) {
        return TrainingFolds<T>(pooled, fold).find_best_threshold();
    }
    std::vector<double> weights(trials.weights, trials.weights + trials.scores.size);
    std::fill_n(weights.begin() + rows.first, rows.size, 0);
    trials.weights = weights.data();
    return TrainingFolds<T>(sort_trials<T>(std::array{trials}), {}).find_best_threshold();
}

template <class T>
double compute_accuracy(const SortedScores<T>& fold, Threshold threshold) {
    const auto get_accepted = [&](const SortedClassScores<T>& trials) {
        return threshold ? trials.get_accepted_weight(trials.find_lower_bound(*threshold)) : 0;
    };
    const double correct = get_accepted(fold.positives) * fold.positives.weight_scale +
                           (fold.negatives.get_total_weight() - get_accepted(fold.negatives)) *
                               fold.negatives.weight_scale;
    return correct / compute_total_weight(fold);
}

// Throws if the row order depends on the label: the training folds then have a different class
// prior from the test fold, which biases the threshold. `fold_sizes` has each fold's class sizes.
void validate_row_order(const Trials& trials, std::span<const PerClass<Index>> fold_sizes) {
    const Index fold_count = std::ssize(fold_sizes);
    if (fold_count == trials.scores.size) return;  // leave-one-out does not depend on the order
    double positives = 0;
    double negatives = 0;
    for (const PerClass<Index>& sizes : fold_sizes) {
        positives += static_cast<double>(sizes[Positive]);
        negatives += static_cast<double>(sizes[Negative]);
    }
    // The total variation distance between the two classes' distributions over the folds.
    double distance = 0;
    for (const PerClass<Index>& sizes : fold_sizes) {
        distance += std::abs(static_cast<double>(sizes[Positive]) / positives -
                             static_cast<double>(sizes[Negative]) / negatives) /
                    2;
    }
    // By McDiarmid's inequality, shuffled rows exceed this with a probability below exp(-8).
    const double shuffled_bound = std::sqrt(1 / positives + 1 / negatives) *
                                  (std::sqrt(static_cast<double>(fold_count)) / 2 + 2);
    const double max_distance =
        std::min(max_fold_distance,
                 max_scaled_fold_distance * std::sqrt(static_cast<double>(fold_count - 1)));
    const bool is_segregated = distance > std::max(max_distance, shuffled_bound);

    // That bound is too loose for short lists, so exactly sorted labels are tested too.
    const std::span labels(trials.is_positive, trials.scores.size);
    double order_count = 1;  // the binomial coefficient, up to min_order_count
    for (int i = 0; i < std::min(positives, negatives) && order_count < min_order_count; ++i) {
        order_count *= (positives + negatives - i) / (i + 1);
    }
    const bool is_sorted =
        order_count >= min_order_count && std::min(positives, negatives) > 1 &&
        (std::ranges::is_sorted(labels) || std::ranges::is_sorted(labels, std::greater{}));
    if (!is_segregated && !is_sorted) return;

    const auto fold = std::ranges::max_element(fold_sizes, {}, [&](const PerClass<Index>& sizes) {
        return std::abs(static_cast<double>(sizes[Positive]) * negatives -
                        static_cast<double>(sizes[Negative]) * positives);
    });
    throw std::invalid_argument(
        "y_true is sorted or grouped by label: fold " + std::to_string(fold - fold_sizes.begin()) +
        " has " + std::to_string((*fold)[Positive]) + " of " +
        std::to_string(std::llround(positives)) + " positives and " +
        std::to_string((*fold)[Negative]) + " of " + std::to_string(std::llround(negatives)) +
        " negatives. Folds are consecutive rows, so shuffle the rows first");
}

}  // namespace

template <class T>
std::vector<double> compute_fold_accuracies(const SortedScores<T>& pooled, const Trials& trials,
                                            Index fold_count) {
    const Index size = trials.scores.size;
    for (Index fold = 0; fold < fold_count; ++fold) {
        const Range rows = get_fold_rows(fold, fold_count, size);
        Index row = rows.first;
        while (row < rows.end() && !trials.has_weight(row)) ++row;
        if (row < rows.end()) continue;
        throw std::invalid_argument("sample_weight is zero for every row of fold " +
                                    std::to_string(fold) + ", which starts at index " +
                                    std::to_string(rows.first) +
                                    ". Remove the rows of weight zero, or use fewer folds");
    }
    std::vector<double> accuracies(fold_count);
    std::vector<PerClass<Index>> fold_sizes(fold_count);
    const int thread_count =
        choose_thread_count(sort_nanoseconds_per_score * static_cast<double>(size) +
                            search_nanoseconds_per_fold * static_cast<double>(fold_count));
    parallel_for(fold_count, thread_count, [&](Index i, int) {
        const Range rows = get_fold_rows(i, fold_count, size);
        const SortedScores<T> fold = sort_trials<T>(std::array{slice_trials(trials, rows)});
        accuracies[i] = compute_accuracy(fold, find_training_threshold(rows, fold, pooled, trials));
        for (const TrialClass trial_class : trial_classes)
            fold_sizes[i][trial_class] = fold.get_class(trial_class).size();
    });
    validate_row_order(trials, fold_sizes);
    return accuracies;
}

template std::vector<double> compute_fold_accuracies(const SortedScores<float>&, const Trials&,
                                                     Index);
template std::vector<double> compute_fold_accuracies(const SortedScores<double>&, const Trials&,
                                                     Index);

}  // namespace fisherkit
