#include "scoring/embedding_block.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <vector>

#include "scoring/exact_kernel.h"
#include "scoring/plda_features.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index rows_per_load_batch = 256;

std::vector<double> copy_row_values(const MatrixView& matrix, Index row) {
    std::vector<double> values(matrix.cols);
    copy_rows(matrix, Range{row, 1}, values.data(), 0);
    return values;
}

bool is_finite(double value) { return std::isfinite(value); }

Index get_feature_count(const Embeddings& embeddings) {
    return embeddings.projection != nullptr ? embeddings.projection->get_feature_count()
                                            : embeddings.matrix.cols;
}

bool has_float32_features(const Embeddings& embeddings) {
    return embeddings.projection == nullptr && embeddings.matrix.buffer.is_float32_representable();
}

// Writes contiguous rows of the kernel's type. Writes `biases` only if there is a projection.
void write_features(const ScoringConfig& config, const Embeddings& embeddings,
                    std::span<const Index> rows, std::byte* features, double* biases) {
    const MatrixView& matrix = embeddings.matrix;
    if (embeddings.projection != nullptr) {
        embeddings.projection->project_rows(matrix, rows, reinterpret_cast<double*>(features),
                                            biases);
    } else if (config.use_float32) {
        copy_rows(matrix, rows, reinterpret_cast<float*>(features), matrix.cols);
    } else {
        copy_rows(matrix, rows, reinterpret_cast<double*>(features), matrix.cols);
    }
}

std::optional<std::string> find_row_error(const Embeddings& embeddings, Index row) {
    const std::string row_text = "row " + std::to_string(row);
    const std::vector<double> source_values = copy_row_values(embeddings.source, row);
    if (const auto non_finite = std::ranges::find_if_not(source_values, is_finite);
        non_finite != source_values.end()) {
        return embeddings.name + " has " + (std::isnan(*non_finite) ? "NaN" : "infinity") + " at " +
               row_text + ", column " + std::to_string(non_finite - source_values.begin()) +
               ". Remove the row or replace the value";
    }
    std::vector<double> values(get_feature_count(embeddings));
    double bias = embeddings.biases != nullptr ? embeddings.biases[row] : 0;
    if (embeddings.projection == nullptr) {
        copy_rows(embeddings.matrix, Range{row, 1}, values.data(), 0);
    } else if (embeddings.projection->project_rows(embeddings.matrix, {&row, 1}, values.data(),
                                                   &bias) == row) {
        return describe_row_at_mean(embeddings.name, row);
    }
    if (!std::ranges::all_of(values, is_finite) || !is_finite(bias)) {
        return row_text + " of " + embeddings.name +
               " overflows float64 when it is transformed. Rescale or remove the row";
    }
    if (embeddings.score_type == ScoreType::Cosine &&
        std::ranges::count(values, 0.0) == std::ssize(values)) {
        return row_text + " of " + embeddings.name +
               " has zero norm, so its cosine is undefined. Remove the row";
    }
    return std::nullopt;
}

}  // namespace

ScoringConfig::ScoringConfig(const Embeddings& left, const Embeddings& right)
    : score_type(left.score_type),
      is_normalized(left.means != nullptr),
      use_float32(has_float32_features(left) && has_float32_features(right)),
      feature_count(get_feature_count(left)) {
    if (right.score_type != score_type || get_feature_count(right) != feature_count ||
        (right.means != nullptr) != is_normalized) {
        throw std::invalid_argument(left.name + " and " + right.name +
                                    " differ in score type, feature count or normalization. "
                                    "Prepare both with the same scorer");
    }
}

bool is_readable_in_place(const ScoringConfig& config, const MatrixView& matrix) {
    const Index item_size = config.use_float32 ? sizeof(float) : sizeof(double);
    const bool has_kernel_type = config.use_float32 ? matrix.buffer.get_if<float>() != nullptr
                                                    : matrix.buffer.get_if<double>() != nullptr;
    return has_kernel_type && matrix.col_stride == item_size && matrix.row_stride % item_size == 0;
}

double estimate_projection_nanoseconds(const Embeddings& embeddings) {
    return embeddings.projection != nullptr ? embeddings.projection->estimate_row_nanoseconds() : 0;
}

void validate_embedding(const Embeddings& embeddings, Index row) {
    if (const auto message = find_row_error(embeddings, row)) throw std::invalid_argument(*message);
}

EmbeddingSpan EmbeddingBlock::load(const Embeddings& embeddings,
                                   std::span<const Index> row_indices) {
    return load_rows(embeddings, std::ssize(row_indices), [&](Index i) { return row_indices[i]; });
}

EmbeddingSpan EmbeddingBlock::load(const Embeddings& embeddings, Range range) {
    return load_rows(embeddings, range.size, [&](Index i) { return range.first + i; });
}

template <class GetRowIndex>
EmbeddingSpan EmbeddingBlock::load_rows(const Embeddings& embeddings, Index count,
                                        GetRowIndex get_row_index) {
    const bool needs_copy = mode_ == Copied || embeddings.projection != nullptr ||
                            !is_readable_in_place(config_, embeddings.matrix);
    const double bytes = static_cast<double>(count) * static_cast<double>(config_.row_bytes());
    if (count > std::ssize(rows_)) {
        require_memory((needs_copy ? bytes : 0) + static_cast<double>(count) * sizeof(EmbeddingRef),
                       "loading the embeddings");
    }
    rows_.resize(count);
    copies_.clear();  // so that resize copies nothing
    copies_.resize(needs_copy ? ceil_div(count * config_.row_bytes(), sizeof(double)) : 0);
    const double nanoseconds =
        bytes / 8 + static_cast<double>(count) * estimate_projection_nanoseconds(embeddings);
    const int thread_count = count > rows_per_load_batch ? choose_thread_count(nanoseconds) : 1;
    parallel_for_blocks(count, rows_per_load_batch, thread_count, [&](Range batch, int) {
        std::array<Index, rows_per_load_batch> row_indices;
        for (Index i = 0; i < batch.size; ++i) row_indices[i] = get_row_index(batch.first + i);
        load_batch(embeddings, std::span(row_indices).first(batch.size), batch.first);
    });
    return rows();
}

void EmbeddingBlock::load_batch(const Embeddings& embeddings, std::span<const Index> row_indices,
                                Index first) {
    const MatrixView& matrix = embeddings.matrix;
    const Index count = std::ssize(row_indices);
    std::byte* copy = nullptr;
    std::array<double, rows_per_load_batch> projected_biases;
    if (!copies_.empty()) {
        copy = reinterpret_cast<std::byte*>(copies_.data()) + first * config_.row_bytes();
        write_features(config_, embeddings, row_indices, copy, projected_biases.data());
    }
    EmbeddingRef* rows = &rows_[first];
    for (Index i = 0; i < count; ++i) {
        const Index row_index = row_indices[i];
        rows[i] = {
            copy != nullptr ? copy + i * config_.row_bytes() : matrix.row(row_index).buffer.data,
            embeddings.biases != nullptr ? embeddings.biases[row_index] : 0,
            config_.is_normalized ? embeddings.means[row_index] : 0,
            config_.is_normalized ? 0.5 / embeddings.standard_deviations[row_index] : 0};
        if (embeddings.projection != nullptr) rows[i].bias_or_squared_norm = projected_biases[i];
    }
    if (mode_ == Unchecked && config_.score_type != ScoreType::Cosine) return;

    std::array<double, rows_per_load_batch> squared_norms;
    compute_squared_norms(config_, {rows, rows + count}, squared_norms.data());
    for (Index i = 0; i < count; ++i) {
        if (config_.score_type == ScoreType::Cosine) {
            rows[i].bias_or_squared_norm = screen_squared_norm(squared_norms[i]);
        }
        if (mode_ == Unchecked || is_finite(squared_norms[i] + rows[i].bias_or_squared_norm)) {
            continue;
        }
        if (!find_row_error(embeddings, row_indices[i])) continue;  // extreme norm, but valid
        for (Index row = 0; row <= row_indices[i]; ++row) validate_embedding(embeddings, row);
    }
}

}  // namespace fisherkit
