#include "metrics/sampling_units.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include "system/threads.h"

namespace fisherkit {
namespace {

// Calls visit(index, weight) in ascending order of score, with weights that sum to 1.
template <class T, class Visit>
void visit_trials(const SortedClassScores<T>& trials, Visit visit) {
    constexpr Index block_size = Index{1} << 18;  // between cancellation checks
    const double total_weight = trials.get_total_weight();
    parallel_for_blocks(trials.size(), block_size, 1, [&](Range block, int) {
        for (Index i = block.first; i < block.end(); ++i) {
            visit(i, (trials.is_weighted() ? trials.weights[i] : 1) / total_weight);
        }
    });
}

// A trial belongs to the unit of its group with the higher priority. The degree of a group is its
// fraction of the class, compared in float32 so that the order of summation does not break ties.
struct GroupPriority {
    std::span<const double> degrees;

    std::pair<float, ClassId> operator()(ClassId group) const {
        return {static_cast<float>(degrees[group]), group};
    }
};

// Weighted sums over the trials of one unit. Ranks are midranks, scaled to [0, 1].
struct UnitSums {
    double weight = 0;
    double squared_weight = 0;
    double rank = 0;
    double squared_rank = 0;
};

template <class T>
std::vector<UnitSums> accumulate_unit_sums(const SortedClassScores<T>& trials, Index group_count) {
    const bool has_pairs = !trials.second_group_ids.empty();
    std::vector<double> degrees(has_pairs ? group_count : 0);
    if (has_pairs) {
        visit_trials(trials, [&](Index i, double weight) {
            degrees[trials.group_ids[i]] += weight;
            if (trials.second_group_ids[i] != trials.group_ids[i]) {
                degrees[trials.second_group_ids[i]] += weight;
            }
        });
    }
    const GroupPriority get_priority{degrees};
    std::vector<UnitSums> units(group_count);
    Index tie_end = 0;
    double rank = 0;
    visit_trials(trials, [&](Index i, double weight) {
        if (i == tie_end) {
            while (tie_end < trials.size() && trials.scores[tie_end] == trials.scores[i]) ++tie_end;
            rank =
                (trials.compute_acceptance_rate(i) + trials.compute_acceptance_rate(tie_end)) / 2;
        }
        ClassId group = trials.group_ids[i];
        if (has_pairs) {
            group = std::ranges::max(group, trials.second_group_ids[i], {}, get_priority);
        }
        UnitSums& unit = units[group];
        unit.weight += weight;
        unit.squared_weight += weight * weight;
        unit.rank += weight * rank;
        unit.squared_rank += weight * rank * rank;
    });
    std::erase_if(units, [](const UnitSums& unit) { return unit.weight == 0; });
    return units;
}

// The design effect 1 + (m - 1) c of a rare error, for n = `effective_count` units of m trials.
// `variance_ratio` is (1 - r) / r, where r is the intraclass correlation of the ranks.
//
// Under a Gaussian copula, errors of rate p have a correlation of about c = p^((1 - r) / (1 + r)),
// and a sample holds n p / c independent clusters of them. The bootstrap is unreliable with fewer
// than 3 clusters. At that rate, c = (3 / n)^((1 - r) / (2 r)).
Index compute_design_effect(double unit_size, double effective_count, double variance_ratio) {
    constexpr double min_cluster_count = 3;
    const double correlation =
        std::pow(std::min(1.0, min_cluster_count / effective_count), variance_ratio / 2);
    return std::llround(1 + (unit_size - 1) * correlation);
}

// One-way analysis of variance gives the intraclass correlation of the ranks. Their total variance
// is taken as 1/12, that of untied ranks: ties cannot show that trials are independent, so the
// variance that they hide counts as between units.
Index estimate_cluster_size(std::span<const UnitSums> units, double effective_count) {
    constexpr double rank_variance = 1.0 / 12;
    double within_sum_of_squares = 0;
    double degrees_of_freedom = 0;  // as a fraction of the trials
    double squared_weight = 0;
    for (const UnitSums& unit : units) {
        within_sum_of_squares += unit.squared_rank - unit.rank * unit.rank / unit.weight;
        degrees_of_freedom += unit.weight - unit.squared_weight / unit.weight;
        squared_weight += unit.squared_weight;
    }
    const double unit_size = 1 / (squared_weight * effective_count);
    if (std::llround(unit_size) <= 1) return 1;
    const double within_variance = std::max(0.0, within_sum_of_squares / degrees_of_freedom);
    const double excess_variance = rank_variance - within_variance * (1 - squared_weight);
    if (excess_variance <= 0) return 1;
    // (1 - r) / r, which is the within-unit variance over the between-unit variance.
    const double variance_ratio = within_variance * (1 - 1 / effective_count) / excess_variance;
    return compute_design_effect(unit_size, effective_count, variance_ratio);
}

// The standard normal value that is exceeded with this probability, by bisection.
double compute_upper_quantile(double probability) {
    double quantile = 0;
    for (int exponent = 3; exponent > -16; --exponent) {
        const bool is_too_low = std::erfc(quantile / std::numbers::sqrt2) > 2 * probability;
        quantile += std::ldexp(is_too_low ? 1 : -1, exponent);
    }
    return quantile;
}

// The intraclass correlation of the ranks, from the number of each unit's trials that exceed one
// threshold. In a Gaussian copula with correlation r, the probits of the units' rates have a
// variance of r / (1 - r), and the ranks have a correlation of (6 / pi) asin(r / 2).
double estimate_rank_correlation(std::span<const double> unit_sizes,
                                 std::span<const double> tail_counts, double effective_count) {
    const double total = std::reduce(unit_sizes.begin(), unit_sizes.end());
    const double rate = std::reduce(tail_counts.begin(), tail_counts.end()) / total;
    // As in `estimate_cluster_size`, tied scores cannot show that the trials are independent.
    if (rate == 0 || effective_count <= 1) return 1;
    const double quantile = compute_upper_quantile(rate);
    // The binomial variance of one trial on the probit scale, by the delta method.
    const double trial_variance =
        rate * (1 - rate) * 2 * std::numbers::pi * std::exp(quantile * quantile);
    double mean = 0;
    double mean_square = 0;
    for (std::size_t unit = 0; unit < unit_sizes.size(); ++unit) {
        const double size = unit_sizes[unit];
        if (size == 0) continue;
        const double probit = compute_upper_quantile((tail_counts[unit] + 0.5) / (size + 1));
        mean += size * probit / total;
        mean_square += (size * probit * probit - trial_variance) / total;
    }
    const double variance = std::max(0.0, mean_square - mean * mean) / (1 - 1 / effective_count);
    return 6 / std::numbers::pi * std::asin(variance / (1 + variance) / 2);
}

// The number of negatives between sets of these sizes and a group's rows, which are in neither set.
double count_negatives_with_group(const GroupSizes& groups, Index group, Index size,
                                  Index test_size) {
    const Index ordered_count = groups.sizes[group] * test_size + groups.test_sizes[group] * size;
    return static_cast<double>(ordered_count) / (groups.has_test_set ? 1 : 2);
}

// The number of negatives in each group's unit: those with the groups of lower priority.
std::vector<double> count_unit_negatives(const GroupSizes& groups, GroupPriority get_priority) {
    std::vector<ClassId> order(groups.sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, get_priority);
    std::vector<double> unit_sizes(order.size());
    Index size = 0;
    Index test_size = 0;
    for (const ClassId group : order) {
        unit_sizes[group] = count_negatives_with_group(groups, group, size, test_size);
        size += groups.sizes[group];
        test_size += groups.test_sizes[group];
    }
    return unit_sizes;
}

}  // namespace

template <class T>
SamplingUnits compute_sampling_units(const SortedScores<T>& scores, TrialClass trial_class) {
    const SortedClassScores<T>& trials = scores.get_class(trial_class);
    double sum_of_squares = 0;
    if (trials.group_ids.empty()) {
        if (!trials.is_weighted()) return {trials.size(), trials.get_total_weight()};
        visit_trials(trials, [&](Index, double weight) { sum_of_squares += weight * weight; });
        return {trials.size(), 1 / sum_of_squares};
    }
    const std::vector<UnitSums> units = accumulate_unit_sums(trials, scores.group_count);
    for (const UnitSums& unit : units) sum_of_squares += unit.weight * unit.weight;
    Index cluster_size = estimate_cluster_size(units, 1 / sum_of_squares);
    if (trial_class == Positive && !trials.second_group_ids.empty()) {
        // A bad recording affects all its pairs: about sqrt(k) of the k pairs of its identity.
        const Index pairs_per_identity = trials.size() / scores.group_count;
        cluster_size = std::max<Index>(cluster_size, std::llround(std::sqrt(pairs_per_identity)));
    }
    return {std::ssize(units), 1 / sum_of_squares, cluster_size};
}

template SamplingUnits compute_sampling_units(const SortedScores<float>&, TrialClass);
template SamplingUnits compute_sampling_units(const SortedScores<double>&, TrialClass);

Index GroupSizes::count_negatives(std::span<const std::uint8_t> repeat_counts) const {
    Index size = 0;
    Index test_size = 0;
    Index same_group_count = 0;
    for (std::size_t group = 0; group < sizes.size(); ++group) {
        const Index rows = repeat_counts[group] * sizes[group];
        const Index test_rows = repeat_counts[group] * test_sizes[group];
        size += rows;
        test_size += test_rows;
        same_group_count += rows * test_rows;
    }
    return (size * test_size - same_group_count) / (has_test_set ? 1 : 2);
}

SamplingUnits estimate_negative_units(const SortedClassScores<double>& top_negatives,
                                      const GroupSizes& groups) {
    const Index group_count = std::ssize(groups.sizes);
    const Index negative_count = groups.count_negatives(std::vector<std::uint8_t>(group_count, 1));
    const auto total = static_cast<double>(negative_count);
    const Index size = std::reduce(groups.sizes.begin(), groups.sizes.end());
    const Index test_size = std::reduce(groups.test_sizes.begin(), groups.test_sizes.end());
    std::vector<double> degrees(group_count);
    for (Index group = 0; group < group_count; ++group) {
        degrees[group] = count_negatives_with_group(groups, group, size - groups.sizes[group],
                                                    test_size - groups.test_sizes[group]) /
                         total;
    }
    const GroupPriority get_priority{degrees};
    const std::vector<double> unit_sizes = count_unit_negatives(groups, get_priority);

    // The tail is above the median, and excludes the lowest score, whose ties may be incomplete.
    const Index first = top_negatives.find_upper_bound(
        top_negatives.scores[std::max<Index>(top_negatives.size() - 1 - negative_count / 2, 0)]);
    std::vector<double> tail_counts(group_count);
    for (Index i = first; i < top_negatives.size(); ++i) {
        ++tail_counts[std::ranges::max(top_negatives.group_ids[i],
                                       top_negatives.second_group_ids[i], {}, get_priority)];
    }

    Index unit_count = 0;
    double sum_of_squares = 0;
    for (const double unit_size : unit_sizes) {
        unit_count += Index{unit_size > 0};
        sum_of_squares += unit_size * unit_size;
    }
    const double effective_count = total * total / sum_of_squares;
    const double correlation = estimate_rank_correlation(unit_sizes, tail_counts, effective_count);
    if (correlation == 0) return {unit_count, effective_count};
    return {unit_count, effective_count,
            compute_design_effect(total / effective_count, effective_count,
                                  (1 - correlation) / correlation)};
}

}  // namespace fisherkit
