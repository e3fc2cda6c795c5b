#include "scoring/trials.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "scoring/embedding_block.h"
#include "scoring/exact_kernel.h"
#include "scoring/tiled_trials.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index max_trial_batch_size = 128;
constexpr Index batches_per_task = 16;
constexpr Index trials_per_finalize_task = 1 << 16;
// The rows of a batch stay in cache between the norm and the score computations.
constexpr Index batch_bytes = 1 << 17;
// Rows that need conversion are loaded in partitions of this size, or larger ones if there would be
// more than `max_partition_count`.
constexpr Index partition_bytes = 1 << 24;
constexpr Index max_partition_count = 8;

bool are_same_embeddings(const Embeddings& a, const Embeddings& b) {
    const auto get_fields = [](const Embeddings& e) {
        return std::tuple(e.matrix.buffer.data, e.matrix.buffer.data_type,
                          e.matrix.buffer.is_byte_swapped, e.matrix.rows, e.matrix.row_stride,
                          e.matrix.col_stride, e.biases, e.means, e.standard_deviations);
    };
    return get_fields(a) == get_fields(b);
}

class TrialScorer {
  public:
    TrialScorer(const TrialOperand& enroll, const TrialOperand& test, std::span<double> output)
        : enroll_(enroll),
          test_(test),
          output_(output),
          config_(enroll.embeddings, test.embeddings),
          batch_size_(
              std::clamp<Index>(batch_bytes / config_.row_bytes(), 1, max_trial_batch_size)),
          thread_count_(
              choose_thread_count(static_cast<double>(output.size()) *
                                  (10 + 0.1 * static_cast<double>(config_.feature_count)))) {}

    // Loads the two rows of each trial separately, which is faster if there are few trials.
    void score_by_batches() {
        for_each_task([&](Range trials) {
            EmbeddingBlock left(config_, EmbeddingBlock::Unchecked);
            EmbeddingBlock right(config_, EmbeddingBlock::Unchecked);
            std::array<Index, max_trial_batch_size> row_indices;
            for (Index first = trials.first; first < trials.end(); first += batch_size_) {
                const Index count = std::min(batch_size_, trials.end() - first);
                const auto load = [&](EmbeddingBlock& block, const TrialOperand& operand) {
                    for (Index i = 0; i < count; ++i) {
                        row_indices[i] = operand.get_row(first + i);
                    }
                    return block.load(operand.embeddings, std::span(row_indices).first(count));
                };
                score_pairs(config_, load(left, enroll_), load(right, test_).data(),
                            &output_[first]);
            }
        });
    }

    // Loads the rows by partition, and scores the trials of each pair of partitions.
    void score_by_partitions() {
        EmbeddingBlock left(config_, EmbeddingBlock::Unchecked);
        EmbeddingBlock right(config_, EmbeddingBlock::Unchecked);
        const bool is_same_operand = are_same_embeddings(enroll_.embeddings, test_.embeddings);
        const bool is_dense =
            is_dense_trial_list(config_, enroll_.embeddings.matrix.rows,
                                test_.embeddings.matrix.rows, std::ssize(output_));
        const std::vector<Range> right_partitions = partition_rows(test_.embeddings.matrix);
        for (const Range left_range : partition_rows(enroll_.embeddings.matrix)) {
            const EmbeddingSpan left_rows = left.load(enroll_.embeddings, left_range);
            for (const Range right_range : right_partitions) {
                const EmbeddingSpan right_rows =
                    is_same_operand && left_range.first == right_range.first
                        ? left_rows
                        : right.load(test_.embeddings, right_range);
                const LoadedOperand left_operand{enroll_, left_range.first, left_rows};
                const LoadedOperand right_operand{test_, right_range.first, right_rows};
                if (is_dense) {
                    score_trials_by_tiles(config_, left_operand, right_operand, output_,
                                          thread_count_);
                } else {
                    for_each_task([&](Range trials) {
                        score_in_list_order(trials, left_operand, right_operand);
                    });
                }
            }
        }
    }

    // Restores the sign of distances, and throws for the first trial with a non-finite score.
    void finalize_scores() {
        const double sign = config_.score_type == ScoreType::Distance ? -1 : 1;
        std::atomic<bool> has_non_finite = false;
        parallel_for_blocks(std::ssize(output_), trials_per_finalize_task,
                            choose_thread_count(static_cast<double>(output_.size())),
                            [&](Range trials, int) {
                                bool is_finite = true;
                                for (double& score : output_.subspan(trials.first, trials.size)) {
                                    score = sign * score + 0;
                                    is_finite &= std::isfinite(score);
                                }
                                if (!is_finite) has_non_finite = true;
                            });
        for (Index trial = 0; has_non_finite && trial < std::ssize(output_); ++trial) {
            if (std::isfinite(output_[trial])) continue;
            for (const auto* operand : {&enroll_, &test_}) {
                validate_embedding(operand->embeddings, operand->get_row(trial));
            }
            throw std::invalid_argument("the score of trial " + std::to_string(trial) +
                                        " is too large for float64. Rescale enroll and test");
        }
    }

  private:
    template <class Body>
    void for_each_task(Body body) {
        parallel_for_blocks(std::ssize(output_), batch_size_ * batches_per_task, thread_count_,
                            [&](Range trials, int) { body(trials); });
    }

    [[nodiscard]] std::vector<Range> partition_rows(const MatrixView& matrix) const {
        const Index requested_count =
            ceil_div(matrix.rows, ceil_div(partition_bytes, config_.row_bytes()));
        const Index count = is_readable_in_place(config_, matrix)
                                ? 1
                                : std::clamp<Index>(requested_count, 1, max_partition_count);
        std::vector<Range> partitions(count);
        for (Index i = 0; i < count; ++i) {
            partitions[i] = Range::get_partition(matrix.rows, count, i);
        }
        return partitions;
    }

    void score_in_list_order(Range trials, const LoadedOperand& enroll, const LoadedOperand& test) {
        std::array<EmbeddingRef, max_trial_batch_size> left;
        std::array<EmbeddingRef, max_trial_batch_size> right;
        std::array<Index, max_trial_batch_size> trial_indices;
        std::array<double, max_trial_batch_size> scores;
        for (Index trial = trials.first; trial < trials.end();) {
            std::size_t count = 0;
            for (; trial < trials.end() && count < max_trial_batch_size; ++trial) {
                const std::size_t i = enroll.get_offset(trial);
                const std::size_t j = test.get_offset(trial);
                if (i >= enroll.rows.size() || j >= test.rows.size()) continue;
                left[count] = enroll.rows[i];
                right[count] = test.rows[j];
                trial_indices[count++] = trial;
            }
            score_pairs(config_, std::span(left).first(count), right.data(), scores.data());
            for (std::size_t i = 0; i < count; ++i) output_[trial_indices[i]] = scores[i];
        }
    }

    TrialOperand enroll_;
    TrialOperand test_;
    std::span<double> output_;
    ScoringConfig config_;
    Index batch_size_;
    int thread_count_;
};

}  // namespace

void TrialOperand::throw_row_index_error(Index trial, Index row) const {
    throw std::out_of_range("trial " + std::to_string(trial) + " has row index " +
                            std::to_string(row) + ", but " + embeddings.name + " has " +
                            std::to_string(embeddings.matrix.rows) +
                            " rows. Do not modify the indices during the call");
}

void score_trials(const TrialOperand& enroll, const TrialOperand& test, std::span<double> output) {
    const MatrixView& left = enroll.embeddings.matrix;
    const MatrixView& right = test.embeddings.matrix;
    // Gathering a single row of a column-major matrix costs one cache miss per element.
    const Index gather_cost = left.is_column_major() || right.is_column_major() ? 4 : 1;
    TrialScorer trials(enroll, test, output);
    if (gather_cost * std::ssize(output) > left.rows + right.rows) {
        trials.score_by_partitions();
    } else {
        trials.score_by_batches();
    }
    trials.finalize_scores();
}

}  // namespace fisherkit
