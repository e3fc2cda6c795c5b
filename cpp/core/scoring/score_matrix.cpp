#include "scoring/score_matrix.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "linalg/blas.h"
#include "scoring/embedding_scaler.h"
#include "scoring/exact_kernel.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Large enough to amortize packing, and small enough that the products stay in cache.
constexpr Index gemm_tile_size = 768;
constexpr Index exact_tile_size = 192;
constexpr Index exact_strip_rows = 16;
// If one operand has fewer rows, scaling the other costs more than gemm saves.
constexpr Index min_rows_for_gemm = 16;

template <class T>
struct ScaledRows {
    void assign(const EmbeddingScaler& scaler, EmbeddingSpan new_rows) {
        rows = new_rows;
        const Index feature_count = scaler.config().feature_count;
        ensure_shape(values, std::ssize(rows), feature_count);
        biases.resize(rows.size());
        const int thread_count =
            choose_thread_count(count_operations(std::ssize(rows), feature_count, 1) / 2);
        parallel_for_blocks(std::ssize(rows), gemm_tile_size, thread_count, [&](Range task, int) {
            for (Index i = task.first; i < task.end(); ++i) {
                biases[i] = scaler.transform_row(rows[i], &values(i, 0)).bias;
            }
        });
    }

    EmbeddingSpan rows;
    RowMajorMatrix<T> values;
    std::vector<double> biases;
};

// Writes NaN for each score that the exact kernel must recompute, and returns their count.
template <class T, ScoreType score_type>
FISHERKIT_KERNEL Index convert_products_to_scores(const T* products, double bias,
                                                  std::span<const double> biases, double scale,
                                                  double* output) {
    const SurrogateTransform transform{score_type, scale};
    Index nan_count = 0;
    for (std::size_t j = 0; j < biases.size(); ++j) {
        const double bias_sum = bias + biases[j];
        const double surrogate = products[j] + bias_sum;
        double score = transform.to_score(surrogate);
        if constexpr (score_type == ScoreType::Cosine) {
            score = score > 1 ? 1 : score;
            score = score < -1 ? -1 : score;
        } else {
            const bool is_accurate =
                score_type == ScoreType::Product ||
                surrogate < distance_cancellation_ratio * bias_sum - 1 / max_surrogate_score;
            score += is_accurate ? 0 : std::numeric_limits<double>::quiet_NaN();
            nan_count += std::isnan(score) ? 1 : 0;
        }
        output[j] = score;
    }
    return nan_count;
}

// Restores the sign of distances, replaces -0 with 0, and throws if a score is not finite.
FISHERKIT_KERNEL void finalize_scores(ScoreType score_type, std::span<double> scores) {
    const double sign = score_type == ScoreType::Distance ? -1 : 1;
    Index non_finite_count = 0;
    for (double& score : scores) {
        score = sign * score + 0;
        non_finite_count += std::abs(score) < infinity ? 0 : 1;
    }
    if (non_finite_count > 0) throw NonFiniteError();
}

template <class T>
void finalize_row(const EmbeddingScaler& scaler, const T* products, const EmbeddingRef& row,
                  double bias, EmbeddingSpan columns, std::span<const double> biases,
                  double* output) {
    const ScoringConfig& config = scaler.config();
    const auto convert = [&]<ScoreType score_type> {
        return dispatch_simd<convert_products_to_scores<T, score_type>>(
            products, bias, biases, scaler.get_surrogate_transform().scale, output);
    };
    Index nan_count = 0;
    if (config.score_type == ScoreType::Cosine) convert.template operator()<ScoreType::Cosine>();
    if (config.score_type == ScoreType::Distance) {
        nan_count = convert.template operator()<ScoreType::Distance>();
    }
    if (config.score_type == ScoreType::Product) {
        nan_count = convert.template operator()<ScoreType::Product>();
    }
    if (config.is_normalized) {
        for (std::size_t j = 0; j < columns.size(); ++j) {
            output[j] = normalize_score(output[j], row, columns[j]);
        }
    }
    for (std::size_t j = 0; nan_count > 0 && j < columns.size(); ++j) {
        if (std::isnan(output[j])) {
            score_tile(config, {&row, 1}, columns.subspan(j, 1), output + j, 0);
        }
    }
    if (config.score_type != ScoreType::Cosine || config.is_normalized) {
        dispatch_simd<finalize_scores>(config.score_type, std::span(output, columns.size()));
    }
}

// The operand with fewer rows is loaded at once, and the other one block by block.
struct ScoreMatrixLayout {
    ScoreMatrixLayout(const Embeddings& enroll, const Embeddings& test, double* output)
        : config(enroll, test),
          is_enroll_longer(enroll.matrix.rows >= test.matrix.rows),
          longer(is_enroll_longer ? enroll : test),
          shorter(is_enroll_longer ? test : enroll),
          stride(test.matrix.rows),
          output(output),
          thread_count(choose_thread_count(estimate_gemm_time<double>(count_operations(
              longer.matrix.rows, shorter.matrix.rows + 8, config.feature_count + 32)))) {}

    // Returns the address of the first score of a block of the longer operand.
    [[nodiscard]] double* get_block_output(Range block) const {
        return output + block.first * (is_enroll_longer ? stride : 1);
    }

    [[nodiscard]] std::vector<EmbeddingBlock> make_worker_blocks() const {
        std::vector<EmbeddingBlock> blocks;
        blocks.reserve(thread_count);
        for (int worker = 0; worker < thread_count; ++worker) blocks.emplace_back(config);
        return blocks;
    }

    ScoringConfig config;
    bool is_enroll_longer;
    const Embeddings& longer;
    const Embeddings& shorter;
    Index stride;
    double* output;
    int thread_count;
};

template <class Body>
void for_each_tile(Index row_count, Index rows_per_tile, Index column_count, Index columns_per_tile,
                   Body body) {
    for (Index j = 0; j < ceil_div(column_count, columns_per_tile); ++j) {
        for (Index i = 0; i < ceil_div(row_count, rows_per_tile); ++i) {
            body(Range::get_block(row_count, rows_per_tile, i),
                 Range::get_block(column_count, columns_per_tile, j));
            check_cancellation();
        }
    }
}

void fill_with_exact_kernel(const ScoreMatrixLayout& layout, EmbeddingSpan shorter) {
    std::vector<EmbeddingBlock> blocks = layout.make_worker_blocks();
    parallel_for_blocks(
        layout.longer.matrix.rows, exact_tile_size, layout.thread_count,
        [&](Range task, int worker) {
            const EmbeddingSpan block = blocks[worker].load(layout.longer, task);
            const EmbeddingSpan left = layout.is_enroll_longer ? block : shorter;
            const EmbeddingSpan right = layout.is_enroll_longer ? shorter : block;
            for_each_tile(std::ssize(left), exact_strip_rows, std::ssize(right), exact_tile_size,
                          [&](Range row_range, Range column_range) {
                              double* output = layout.get_block_output(task) +
                                               row_range.first * layout.stride + column_range.first;
                              score_tile(layout.config, slice(left, row_range),
                                         slice(right, column_range), output, layout.stride);
                              for (Index i = 0; i < row_range.size; ++i) {
                                  dispatch_simd<finalize_scores>(
                                      layout.config.score_type,
                                      std::span(output + i * layout.stride, column_range.size));
                              }
                          });
        });
}

template <class T>
void fill_with_gemm(const ScoreMatrixLayout& layout, EmbeddingSpan shorter_rows) {
    const EmbeddingScaler scaler(layout.config, layout.longer);
    require_memory(
        count_operations(std::ssize(shorter_rows), layout.config.feature_count, sizeof(T)),
        "scaling the embeddings");
    ScaledRows<T> shorter;
    shorter.assign(scaler, shorter_rows);
    std::vector<EmbeddingBlock> blocks = layout.make_worker_blocks();
    std::vector<ScaledRows<T>> scaled_blocks(layout.thread_count);
    std::vector<Buffer<T>> tiles(layout.thread_count);
    const Index row_count = layout.longer.matrix.rows;
    const Index rows_per_task = ceil_div(
        row_count, layout.thread_count * ceil_div(row_count, layout.thread_count * gemm_tile_size));
    parallel_for_blocks(row_count, rows_per_task, layout.thread_count, [&](Range task, int worker) {
        scaled_blocks[worker].assign(scaler, blocks[worker].load(layout.longer, task));
        const ScaledRows<T>& left = layout.is_enroll_longer ? scaled_blocks[worker] : shorter;
        const ScaledRows<T>& right = layout.is_enroll_longer ? shorter : scaled_blocks[worker];
        for_each_tile(
            left.values.rows(), gemm_tile_size, right.values.rows(), gemm_tile_size,
            [&](Range row_range, Range column_range) {
                tiles[worker].resize(row_range.size * column_range.size);
                Eigen::Map<RowMajorMatrix<T>> tile(tiles[worker].data(), row_range.size,
                                                   column_range.size);
                gemm<T>(tile, left.values.middleRows(row_range.first, row_range.size),
                        right.values.middleRows(column_range.first, column_range.size).transpose());
                for (Index i = row_range.first; i < row_range.end(); ++i) {
                    finalize_row(
                        scaler, &tile(i - row_range.first, 0), left.rows[i], left.biases[i],
                        slice(right.rows, column_range),
                        std::span(right.biases).subspan(column_range.first, column_range.size),
                        layout.get_block_output(task) + i * layout.stride + column_range.first);
                }
            });
    });
}

// Binary and integer embeddings have many tied scores, which only the exact kernel preserves.
bool is_first_row_integral(const ScoringConfig& config, EmbeddingSpan rows) {
    return visit_values(config, rows.front(), [&](auto* values) {
        return std::all_of(values, values + config.feature_count,
                           [](auto x) { return x == std::floor(x); });
    });
}

}  // namespace

void compute_score_matrix(const Embeddings& enroll, const Embeddings& test, double* output) {
    const ScoreMatrixLayout layout(enroll, test, output);
    EmbeddingBlock block(layout.config);
    const EmbeddingSpan shorter = block.load(layout.shorter);
    if (std::ssize(shorter) < min_rows_for_gemm || is_first_row_integral(layout.config, shorter)) {
        fill_with_exact_kernel(layout, shorter);
    } else if (layout.config.use_float32) {
        fill_with_gemm<float>(layout, shorter);
    } else {
        fill_with_gemm<double>(layout, shorter);
    }
}

}  // namespace fisherkit
