#include "metrics/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

#include "metrics/conditions.h"
#include "metrics/draws.h"
#include "metrics/roc_traversal.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr double nanoseconds_per_draw = 1;
constexpr Index rows_per_cancellation_check = Index{1} << 18;

template <class T>
PseudoObservations draw_pseudo_observations(const SortedClassScores<T>& trials,
                                            const SortedClassScores<T>& other_class,
                                            Random& random) {
    const Index size = trials.size();
    PseudoObservations result = draw_pseudo_observation_count(size, random);
    if (result.count == 0) return result;

    // Infinite scores of the other class are excluded: they would make Cllr infinite.
    if (result.is_at_maximum) {
        const Index last = std::max<Index>(other_class.find_lower_bound(infinity) - 1, 0);
        result.score = std::max(trials.scores.back(), other_class.scores[last]);
    } else {
        const Index first =
            std::min(other_class.find_upper_bound(-infinity), other_class.size() - 1);
        result.score = std::min(trials.scores.front(), other_class.scores[first]);
    }
    if (trials.weights.empty()) return result;
    // A size-biased draw, in which a trial's probability is proportional to its weight.
    const double quantile = (1 + random.generate_signed_uniform()) / 2;
    result.weight = trials.weights[find_partition_point(
        size - 1, [&](Index i) { return trials.compute_acceptance_rate(i + 1) <= quantile; })];
    return result;
}

// Repeats values[i] counts[i] times, and adds the pseudo-observations. `total` is the sum of
// counts.
template <class Value>
Buffer<Value> repeat_values(const Buffer<Value>& values, const std::uint8_t* counts, Index total,
                            const PseudoObservations& pseudo_observations, Value pseudo_value) {
    if (values.empty()) return {};
    // Always writing `min_write_count` copies avoids an unpredictable branch: few counts exceed it.
    constexpr int min_write_count = 4;
    Buffer<Value> repeated(total + pseudo_observations.count + min_write_count);
    Value* output =
        repeated.data() + (pseudo_observations.is_at_maximum ? 0 : pseudo_observations.count);
    parallel_for_blocks(std::ssize(values), draws_per_cancellation_check, 1, [&](Range block, int) {
        Value* next = output;
        const std::uint8_t* next_count = counts + block.first;
        for (const Value value : std::span(values).subspan(block.first, block.size)) {
            const int count = *next_count++;
            std::fill_n(next, min_write_count, value);
            if (count > min_write_count) std::fill_n(next, count, value);
            next += count;
        }
        output = next;
    });
    std::fill_n(pseudo_observations.is_at_maximum ? output : repeated.data(),
                pseudo_observations.count, pseudo_value);
    repeated.resize(total + pseudo_observations.count);
    return repeated;
}

template <class T>
SortedClassScores<T> repeat_trials(const SortedClassScores<T>& trials, const DrawCounts& counts,
                                   Index total, const PseudoObservations& pseudo_observations) {
    SortedClassScores<T> result;
    result.scores = repeat_values(trials.scores, counts.data(), total, pseudo_observations,
                                  static_cast<T>(pseudo_observations.score));
    result.weights = repeat_values(trials.weights, counts.data(), total, pseudo_observations,
                                   pseudo_observations.weight);
    result.compute_suffix_weights();
    return result;
}

// Sets each trial's count to that of its group, or to the product of those of its two distinct
// groups. Returns the sum of the counts.
template <class T>
Index expand_group_counts(const SortedClassScores<T>& trials, const DrawCounts& group_counts,
                          DrawCounts& result) {
    const Index size = trials.size();
    result.resize(size);
    // Local copies, which the counts cannot alias.
    std::uint8_t* counts = result.data();
    const std::uint8_t* group_draws = group_counts.data();
    const ClassId* groups = trials.group_ids.data();
    const ClassId* second_groups = trials.second_group_ids.data();
    Index total = 0;
    if (trials.second_group_ids.empty()) {
        for (Index i = 0; i < size; ++i) total += counts[i] = group_draws[groups[i]];
        return total;
    }
    for (Index i = 0; i < size; ++i) {
        const int second_count = groups[i] == second_groups[i] ? 1 : group_draws[second_groups[i]];
        total += counts[i] = static_cast<std::uint8_t>(
            std::min(group_draws[groups[i]] * second_count, max_trial_draw_count));
    }
    return total;
}

template <class T>
DrawCounts draw_groups(const SortedScores<T>& scores, double draw_fraction, Random& random) {
    return draw_group_counts(scores.group_count, !scores.positives.second_group_ids.empty(),
                             draw_fraction, random);
}

template <class T>
SortedScores<T> draw_resample(const SortedScores<T>& scores, Random random,
                              const ResamplingOptions& options) {
    const auto count_draws = [&](Index size) -> Index {
        return std::llround(options.draw_fraction * static_cast<double>(size));
    };
    PerClass<PseudoObservations> pseudo_observations{};
    if (options.mode == ResamplingMode::WithPseudoObservations) {
        pseudo_observations[Negative] =
            draw_pseudo_observations(scores.negatives, scores.positives, random);
        pseudo_observations[Positive] =
            draw_pseudo_observations(scores.positives, scores.negatives, random);
    }
    PerClass<DrawCounts> counts;
    PerClass<Index> totals{};
    if (scores.group_count > 0 && options.mode != ResamplingMode::Paired) {
        for (const TrialClass trial_class : trial_classes) {
            pseudo_observations[trial_class].count *= options.cluster_sizes[trial_class];
        }
        while (totals[Negative] == 0 || totals[Positive] == 0) {  // redraw if a class is empty
            const DrawCounts group_draws = draw_groups(scores, options.draw_fraction, random);
            for (const TrialClass trial_class : trial_classes) {
                totals[trial_class] = expand_group_counts(scores.get_class(trial_class),
                                                          group_draws, counts[trial_class]);
            }
        }
    } else {
        for (const TrialClass trial_class : trial_classes) {
            const SortedClassScores<T>& trials = scores.get_class(trial_class);
            totals[trial_class] =
                count_draws(trials.size()) - pseudo_observations[trial_class].count;
            DrawCounts trial_draws = draw_counts(trials.size(), totals[trial_class], random);
            if (options.mode == ResamplingMode::Paired) {
                totals[trial_class] = expand_group_counts(trials, trial_draws, counts[trial_class]);
            } else {
                counts[trial_class] = std::move(trial_draws);
            }
        }
    }
    SortedScores<T> result;
    for (const TrialClass trial_class : trial_classes) {
        result.get_class(trial_class) =
            repeat_trials(scores.get_class(trial_class), counts[trial_class], totals[trial_class],
                          pseudo_observations[trial_class]);
    }
    return result;
}

// One class of a resample with pseudo-observations: the trials of `group_draws` or, if that is
// empty, single trials. The result is empty if no trial is in a drawn group.
template <class T>
SortedClassScores<T> draw_class_resample(const SortedClassScores<T>& trials,
                                         const SortedClassScores<T>& other_class,
                                         const DrawCounts& group_draws, Index cluster_size,
                                         Random random) {
    PseudoObservations pseudo_observations = draw_pseudo_observations(trials, other_class, random);
    if (group_draws.empty()) {
        const Index total = trials.size() - pseudo_observations.count;
        return repeat_trials(trials, draw_counts(trials.size(), total, random), total,
                             pseudo_observations);
    }
    DrawCounts counts;
    const Index total = expand_group_counts(trials, group_draws, counts);
    if (total == 0) return {};
    pseudo_observations.count *= cluster_size;
    return repeat_trials(trials, counts, total, pseudo_observations);
}

}  // namespace

template <class T>
std::vector<SortedScores<T>> draw_condition_resamples(
    const SortedScores<T>& pooled, TrialClass shared_class, Index shared_cluster_size,
    std::span<const OneClassCondition<T>> conditions, std::span<const std::uint64_t> seeds,
    double draw_fraction) {
    const TrialClass condition_class = shared_class == Positive ? Negative : Positive;
    const SortedClassScores<T>& shared_trials = pooled.get_class(shared_class);
    // A binned class has up to two bins per trial of its condition, each with two weights.
    auto entry_count = static_cast<double>(shared_trials.size());
    for (const OneClassCondition<T>& condition : conditions) {
        entry_count += 3 * static_cast<double>(condition.trials->size());
    }
    require_memory(
        entry_count * static_cast<double>(seeds.size()) * (sizeof(T) + 2 * sizeof(double)),
        "resampling the conditions");
    std::vector<SortedScores<T>> results(seeds.size() * conditions.size());
    const auto draw_conditions = [&](Index seed_index, int) {
        const auto resamples =
            std::span(results).subspan(seed_index * conditions.size(), conditions.size());
        Random random(seeds[seed_index]);
        // A condition none of whose groups is drawn uses the next draw.
        while (std::ranges::any_of(resamples, [](const auto& item) { return item.size() == 0; })) {
            const DrawCounts group_draws =
                pooled.group_count > 0 ? draw_groups(pooled, draw_fraction, random) : DrawCounts();
            SortedScores<T> shared;
            shared.get_class(shared_class) =
                draw_class_resample(shared_trials, pooled.get_class(condition_class), group_draws,
                                    shared_cluster_size, Random(random.generate_bits()));
            if (shared.size() == 0) continue;
            const Random condition_random(random.generate_bits());
            for (std::size_t i = 0; i < conditions.size(); ++i) {
                if (resamples[i].size() > 0) continue;
                resamples[i].get_class(condition_class) =
                    draw_class_resample(*conditions[i].trials, shared_trials, group_draws,
                                        conditions[i].cluster_size, condition_random);
            }
            add_missing_class_binned(resamples, shared);
        }
    };
    constexpr double nanoseconds_per_condition = 2000;
    const double nanoseconds_per_seed =
        nanoseconds_per_draw * static_cast<double>(shared_trials.size()) +
        nanoseconds_per_condition * static_cast<double>(conditions.size());
    parallel_for(std::ssize(seeds),
                 choose_thread_count(nanoseconds_per_seed * static_cast<double>(seeds.size())),
                 draw_conditions);
    return results;
}

template std::vector<SortedScores<float>> draw_condition_resamples(
    const SortedScores<float>&, TrialClass, Index, std::span<const OneClassCondition<float>>,
    std::span<const std::uint64_t>, double);
template std::vector<SortedScores<double>> draw_condition_resamples(
    const SortedScores<double>&, TrialClass, Index, std::span<const OneClassCondition<double>>,
    std::span<const std::uint64_t>, double);

template <class T>
std::vector<SortedScores<T>> draw_resamples(const SortedScores<T>& scores,
                                            std::span<const std::uint64_t> seeds,
                                            const ResamplingOptions& options) {
    const double drawn_count =
        static_cast<double>(scores.size()) * static_cast<double>(seeds.size());
    require_memory(
        drawn_count * (sizeof(T) + 1 + (scores.positives.is_weighted() ? 2 * sizeof(double) : 0)),
        "resampling the scores");
    std::vector<SortedScores<T>> results(seeds.size());
    parallel_for(
        std::ssize(seeds), choose_thread_count(nanoseconds_per_draw * drawn_count),
        [&](Index i, int) { results[i] = draw_resample(scores, Random(seeds[i]), options); });
    return results;
}

template std::vector<SortedScores<float>> draw_resamples(const SortedScores<float>&,
                                                         std::span<const std::uint64_t>,
                                                         const ResamplingOptions&);
template std::vector<SortedScores<double>> draw_resamples(const SortedScores<double>&,
                                                          std::span<const std::uint64_t>,
                                                          const ResamplingOptions&);

Buffer<ClassId> compute_sorted_indices(const Trials& trials, const VectorView& other_scores) {
    const Index size = trials.scores.size;
    if (size > std::numeric_limits<ClassId>::max()) {
        throw std::length_error("y_true has " + std::to_string(size) +
                                " trials, but compare supports fewer than 2**31 without groups. "
                                "Pass groups, or use fewer trials");
    }
    require_memory(static_cast<double>(size) * (sizeof(ClassId) + sizeof(double)),
                   "pairing the scores of the two systems");
    Buffer<ClassId> indices(size);
    std::iota(indices.begin(), indices.end(), 0);
    Trials indexed_trials = trials;
    indexed_trials.group_ids = indices.data();
    const SortedScores<double> sorted = sort_trials<double>(std::array{indexed_trials});
    Buffer<double> scratch(size);
    const double* other_values = read_contiguous(other_scores, scratch.data());

    std::ranges::fill(indices, 0);  // for rows of weight zero
    std::vector<std::tuple<double, double, ClassId>> ties;
    for (const TrialClass trial_class : trial_classes) {
        const SortedClassScores<double>& sorted_class = sorted.get_class(trial_class);
        for (Index index = 0; index < sorted_class.size();) {
            ties.clear();
            for (Index i = index;
                 i < sorted_class.size() && sorted_class.scores[i] == sorted_class.scores[index];
                 ++i) {
                const ClassId row = sorted_class.group_ids[i];
                const double other_score = other_values[row];
                if (std::isnan(other_score)) throw NonFiniteError();
                ties.emplace_back(sorted_class.weights.empty() ? 0 : sorted_class.weights[i],
                                  other_score, row);
            }
            std::ranges::sort(ties);
            for (const auto& tie : ties) {
                indices[std::get<ClassId>(tie)] = static_cast<ClassId>(index);
                if (++index % rows_per_cancellation_check == 0) check_cancellation();
            }
        }
    }
    return indices;
}

}  // namespace fisherkit
