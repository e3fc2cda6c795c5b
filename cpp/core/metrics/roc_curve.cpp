#include "metrics/roc_curve.h"

#include <algorithm>
#include <cmath>

#include "metrics/roc_traversal.h"

namespace fisherkit {
namespace {

constexpr Index max_merge_block_size = 1 << 19;
constexpr double merge_nanoseconds_per_score = 3;

// Merges a range of ranks of the two sorted classes into ROC points. A binary search finds the
// starting index in each class (merge path partitioning). The merge ascends, so that the counts
// below a threshold are known at the first of its tied scores.
template <class T>
class RocMerger {
  public:
    RocMerger(const SortedScores<T>& scores, Range ranks, RocPoint* curve)
        : positives_(scores.positives.scores),
          negatives_(scores.negatives.scores),
          last_point_(curve + scores.size() - 1),
          end_rank_(ranks.end()) {
        const Index rank = ranks.first;
        const Index min_index = std::max<Index>(0, rank - std::ssize(negatives_));
        positive_index_ =
            min_index +
            find_partition_point(std::min(rank, std::ssize(positives_)) - min_index, [&](Index i) {
                return positives_[min_index + i] >= negatives_[rank - min_index - i - 1];
            });
        negative_index_ = rank - positive_index_;
        threshold_ = is_next_positive() ? positives_[positive_index_] : negatives_[negative_index_];
        positive_below_count_ = scores.positives.find_lower_bound(threshold_);
        negative_below_count_ = scores.negatives.find_lower_bound(threshold_);
    }

    // The number of calls to `step_unchecked` that can exhaust neither a class nor the range.
    [[nodiscard]] Index count_unchecked_steps() const {
        return std::min({std::ssize(positives_) - positive_index_,
                         std::ssize(negatives_) - negative_index_,
                         end_rank_ - positive_index_ - negative_index_});
    }

    // Branchless, because the class of the next score is unpredictable.
    void step_unchecked() {
        const T positive_score = positives_[positive_index_];
        const T negative_score = negatives_[negative_index_];
        write_point(std::min(positive_score, negative_score), positive_score < negative_score);
    }

    void finish() {
        for (Index step_count = count_unchecked_steps(); step_count > 0;
             step_count = count_unchecked_steps()) {
            for (Index i = 0; i < step_count; ++i) step_unchecked();
        }
        while (positive_index_ + negative_index_ < end_rank_) {
            const bool is_positive = is_next_positive();
            write_point(is_positive ? positives_[positive_index_] : negatives_[negative_index_],
                        is_positive);
        }
    }

  private:
    [[nodiscard]] bool is_next_positive() const {
        return negative_index_ == std::ssize(negatives_) ||
               (positive_index_ < std::ssize(positives_) &&
                positives_[positive_index_] < negatives_[negative_index_]);
    }

    void write_point(T score, bool is_positive) {
        const Index new_run_mask = -Index{score > threshold_};
        positive_below_count_ += (positive_index_ - positive_below_count_) & new_run_mask;
        negative_below_count_ += (negative_index_ - negative_below_count_) & new_run_mask;
        threshold_ = score;
        const auto compute_rate = [](Index below_count, Index size) {
            return static_cast<double>(size - below_count) / static_cast<double>(size);
        };
        last_point_[-(positive_index_ + negative_index_)] = {
            compute_rate(positive_below_count_, std::ssize(positives_)),
            compute_rate(negative_below_count_, std::ssize(negatives_)), score};
        positive_index_ += Index{is_positive};
        negative_index_ += Index{!is_positive};
    }

    std::span<const T> positives_;
    std::span<const T> negatives_;
    RocPoint* last_point_;
    Index end_rank_;
    Index positive_index_;
    Index negative_index_;
    Index positive_below_count_;
    Index negative_below_count_;
    T threshold_;
};

// Calls visit(vertex) in descending order of threshold, for every vertex except (0, 0).
template <class T, class Visit>
void for_each_vertex(const SortedScores<T>& scores, Visit visit) {
    const SortedClassScores<T>& negatives = scores.negatives;
    AcceptedWeights previous{0, 0};
    AcceptedWeights current{0, 0};
    double threshold = infinity;
    const auto visit_current = [&] {
        visit(RocPoint{current.tp / scores.positives.get_total_weight(),
                       current.fp / negatives.get_total_weight(), threshold});
    };
    const auto move_to = [&](AcceptedWeights next, double next_threshold) {
        if (compute_orientation(previous, current, next) != 0) {
            visit_current();
            previous = current;
        }
        current = next;
        threshold = next_threshold;
    };
    const Index size = scores.positives.size();
    for (Index index = ceil_div(size, traversal_block_size) - 1; index >= 0; --index) {
        for_each_segment(scores, Range::get_block(size, traversal_block_size, index),
                         [&](const RocSegment& segment) {
                             if (segment.before.fp > current.fp) {
                                 move_to(segment.before,
                                         negatives.scores[segment.first_negative_above]);
                             }
                             move_to(segment.after, segment.score);
                         });
        check_cancellation();
    }
    if (current.fp < negatives.get_total_weight())
        move_to({current.tp, negatives.get_total_weight()}, negatives.scores[0]);
    visit_current();
}

// The product of the odds of the TPR and the FPR, each smoothed by one trial. It increases along
// the curve, and its logarithm, logit(tpr) + logit(fpr), approximates arc length on a DET plot.
class RocOddsProduct {
  public:
    RocOddsProduct(Index positive_count, Index negative_count)
        : tpr_smoothing_(1 / static_cast<double>(positive_count)),
          fpr_smoothing_(1 / static_cast<double>(negative_count)) {}

    double operator()(const RocPoint& point) const {
        const double tpr = point.true_positive_rate;
        const double fpr = point.false_positive_rate;
        return (tpr + tpr_smoothing_) * (fpr + fpr_smoothing_) /
               ((1 - tpr + tpr_smoothing_) * (1 - fpr + fpr_smoothing_));
    }

  private:
    double tpr_smoothing_;
    double fpr_smoothing_;
};

}  // namespace

template <class T>
void write_full_curve(const SortedScores<T>& scores, RocPoint* out) {
    const Index size = scores.size();
    const int thread_count =
        choose_thread_count(merge_nanoseconds_per_score * static_cast<double>(size));
    // A block spans several huge pages, so threads rarely wait for the same page fault.
    const Index block_size = std::min(max_merge_block_size, ceil_div(size, thread_count));
    parallel_for_blocks(size, block_size, thread_count, [&](Range ranks, int) {
        // Each step depends on the previous one. Interleaving two independent merges hides that
        // latency and almost doubles the throughput.
        const Index lower_size = ranks.size / 2;
        RocMerger<T> lower(scores, {ranks.first, lower_size}, out);
        RocMerger<T> upper(scores, {ranks.first + lower_size, ranks.size - lower_size}, out);
        const auto count_unchecked_steps = [&] {
            return std::min(lower.count_unchecked_steps(), upper.count_unchecked_steps());
        };
        for (Index step_count = count_unchecked_steps(); step_count > 0;
             step_count = count_unchecked_steps()) {
            for (Index i = 0; i < step_count; ++i) {
                lower.step_unchecked();
                upper.step_unchecked();
            }
        }
        lower.finish();
        upper.finish();
    });
}

template <class T>
Buffer<RocPoint> compute_roc_vertices(const SortedScores<T>& scores, Index max_points) {
    const RocPoint origin{0, 0, infinity};
    const Index max_vertex_count =
        2 * std::min(scores.positives.size(), scores.negatives.size()) + 2;
    const Index capacity = std::min(max_vertex_count, max_points);
    require_memory(static_cast<double>(capacity) * sizeof(RocPoint),
                   "an ROC curve with this many points");
    Buffer<RocPoint> vertices;
    vertices.reserve(capacity);
    vertices.push_back(origin);

    // The vertex count is unknown until the end, so the same traversal also builds the downsampled
    // curve: the first vertex after each of a geometric sequence of odds.
    const RocOddsProduct compute_odds(scores.positives.count_trials(),
                                      scores.negatives.count_trials());
    const double odds_ratio = std::pow(compute_odds({1, 1, 0}) / compute_odds(origin),
                                       1 / static_cast<double>(max_points - 1));
    double next_odds = max_points < max_vertex_count ? compute_odds(origin) * odds_ratio : infinity;
    Buffer<RocPoint> downsampled{origin};
    RocPoint previous = origin;
    Index vertex_count = 1;
    for_each_vertex(scores, [&](const RocPoint& vertex) {
        if (++vertex_count <= max_points) vertices.push_back(vertex);
        if (compute_odds(previous) >= next_odds && std::ssize(downsampled) < max_points - 1) {
            downsampled.push_back(previous);
            while (next_odds <= compute_odds(previous)) next_odds *= odds_ratio;
        }
        previous = vertex;
    });
    if (vertex_count <= max_points) return vertices;
    downsampled.push_back(previous);
    return downsampled;
}

template void write_full_curve(const SortedScores<float>&, RocPoint*);
template void write_full_curve(const SortedScores<double>&, RocPoint*);
template Buffer<RocPoint> compute_roc_vertices(const SortedScores<float>&, Index);
template Buffer<RocPoint> compute_roc_vertices(const SortedScores<double>&, Index);

}  // namespace fisherkit
