#include "scoring/quantized_embeddings.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include "simd/dispatch.h"

namespace fisherkit {
namespace {

constexpr float max_int8_value = 127;
constexpr float max_int7_value = 63;
// The words between two widenings of int16 sums. A longer block is faster, but has a larger norm
// and so a coarser step. That hardly applies to PCA coordinates, whose first ones have most of the
// norm.
constexpr Index int16_block_size = 32;
constexpr Index reduced_int16_block_size = 64;
// An int16 sum has at most 128 terms. Rounding them adds at most sqrt(128) / 2 < 5.7 to the norm of
// each operand, and by the Cauchy-Schwarz inequality the sum is then below (175 + 5.7)^2 < 2^15.
constexpr float max_int16_operand_norm = 175;
static_assert(std::max(int16_block_size, reduced_int16_block_size) <= 64);
// The r of the error bound, which is tightest at r = e / n. These are that ratio for normal data.
constexpr double typical_relative_error = 0x1p-7;
constexpr double typical_int16_relative_error = 0x1p-6;

// Rows are rotated in batches that stay in the L2 cache.
constexpr Index rotation_batch_size = 128;

// Returns the largest norm of the values that contribute to one int16 sum. The size of `row` is a
// multiple of four.
FISHERKIT_KERNEL float compute_max_operand_norm(std::span<const float> row,
                                                Index block_word_count) {
    using Floats = simd::SizedVector<float, 4 * sizeof(float)>;
    const Index block_size = 4 * block_word_count;
    float max_squared_norm = 0;
    for (Index first = 0; first < std::ssize(row); first += block_size) {
        Floats sums{};
        for (Index k = first; k < std::min(first + block_size, std::ssize(row)); k += 4) {
            Floats values;
            simd::load(values, &row[k]);
            sums += values * values;
        }
        max_squared_norm = std::max({max_squared_norm, sums[0] + sums[1], sums[2] + sums[3]});
    }
    return std::sqrt(max_squared_norm);
}

struct QuantizationResult {
    float step;
    float squared_error;
};

// Writes each value's level plus `offset`, which is nonzero only for the unsigned operand.
FISHERKIT_KERNEL QuantizationResult quantize_to_int8(std::span<const float> row, int offset,
                                                     bool has_int16_sums, Index block_size,
                                                     std::uint8_t* output) {
    constexpr float rounding_constant = 0x1.8p23F;  // adding it rounds to an integer
    const float* values = row.data();
    const Index size = std::ssize(row);
    int max_bits = std::bit_cast<int>(min_quantization_range);  // ordered like the magnitudes
    for (Index k = 0; k < size; ++k) {
        max_bits = std::max(max_bits, std::bit_cast<int>(std::abs(values[k])));
    }
    float step = std::bit_cast<float>(max_bits) /
                 (has_int16_sums && offset != 0 ? max_int7_value : max_int8_value);
    if (has_int16_sums) {
        step = std::max(step, compute_max_operand_norm(row, block_size) / max_int16_operand_norm);
    }
    const float inverse_step = 1 / step;
    float squared_error = 0;
#pragma omp simd reduction(+ : squared_error)
    for (Index k = 0; k < size; ++k) {
        const float level = (values[k] * inverse_step + rounding_constant) - rounding_constant;
        const float error = values[k] - level * step;
        squared_error += error * error;
        output[k] = static_cast<std::uint8_t>(static_cast<int>(level) + offset);
    }
    return {step, squared_error};
}

// Returns the initial sums that cancel `row_offset` in the products with one block of a column.
FISHERKIT_KERNEL Word compute_initial_sums(std::span<const Word> block, int row_offset,
                                           bool has_int16_sums) {
    const auto get_level = [](Word word, unsigned byte) {
        return static_cast<std::int32_t>(word << (24 - 8 * byte)) >> 24;
    };
    int low_sum = 0;
    int high_sum = 0;
    for (const Word word : block) {
        low_sum += get_level(word, 0) + get_level(word, 1);
        high_sum += get_level(word, 2) + get_level(word, 3);
    }
    const auto low = static_cast<Word>(-row_offset * low_sum);
    const auto high = static_cast<Word>(-row_offset * high_sum);
    return has_int16_sums ? (low & 0xffffU) | high << 16U : low + high;
}

// Returns the sum of x_k^2 times the number of roundings of term k in a sequential dot product: one
// for its multiplication, one for its addition, and one for each later addition.
FISHERKIT_KERNEL double sum_squares_by_rounding_count(std::span<const float> row) {
    const auto size = static_cast<int>(row.size());
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int k = 0; k < size; ++k) sum += double{row[k]} * row[k] * (size - k + 1);
    return sum;
}

}  // namespace

void QuantizedEmbeddings::allocate_storage(const EmbeddingScaler& scaler, Precision precision,
                                           PcaReduction reduction, Index count, bool is_columns) {
    const bool is_reduced = reduction.basis != nullptr;
    const Index feature_count =
        is_reduced ? reduction.coordinate_count : scaler.config().feature_count;
    residual_norms.assign(is_reduced ? count : 0, 0);
    precision_ = precision;
    kernel_ = precision == Int8 ? get_int8_kernel() : get_float32_kernel();
    words_per_row_ = precision == Int8 ? ceil_div(feature_count, sizeof(Word)) : feature_count;
    block_size_ = words_per_row_;
    if (kernel_.has_int16_sums)
        block_size_ = is_reduced ? reduced_int16_block_size : int16_block_size;
    words_per_column_ = words_per_row_ + ceil_div(words_per_row_, block_size_);
    storage_.clear();  // so that resize copies nothing
    storage_.resize(count * (is_columns ? words_per_column_ : words_per_row_));
    for (auto* terms : {&scales, &biases, &lower_offsets, &upper_offsets}) terms->assign(count, 0);
    scaled_row_.assign(precision == Int8 ? 4 * words_per_row_ : feature_count, 0);
    quantized_row_.assign(words_per_row_, 0);
}

void QuantizedEmbeddings::quantize_row(const ScoringConfig& config, const ReducedRowInfo& info,
                                       Index index, int offset) {
    const auto feature_count = static_cast<double>(config.feature_count);
    const auto [squared_norm, bias] = info.scaled;
    QuantizationResult quantization{1, 0};
    double error_bound = 0;
    if (precision_ == Int8) {
        quantization = dispatch_simd<quantize_to_int8>(
            std::span<const float>(scaled_row_), offset, kernel_.has_int16_sums, block_size_,
            reinterpret_cast<std::uint8_t*>(quantized_row_.data()));
        const double norm_bound =
            std::sqrt(info.squared_coordinate_norm) + std::sqrt(quantization.squared_error);
        const double ratio =
            kernel_.has_int16_sums ? typical_int16_relative_error : typical_relative_error;
        error_bound = (quantization.squared_error / ratio + ratio * norm_bound * norm_bound) / 2;
    } else {
        error_bound =
            float32_unit_roundoff *
            dispatch_simd<sum_squares_by_rounding_count>(std::span<const float>(scaled_row_)) / 2;
        std::memcpy(quantized_row_.data(), scaled_row_.data(), scaled_row_.size() * sizeof(float));
    }
    error_bound = quantization_bound_margin * error_bound + info.rotation_error +
                  surrogate_bound_tolerance * (squared_norm + std::abs(bias)) +
                  1 / max_surrogate_score;
    if (config.score_type == ScoreType::Cosine) {
        error_bound += (feature_count + 32) * cosine_tolerance_per_feature;
    }

    constexpr float unbounded = std::numeric_limits<float>::infinity();
    scales[index] = quantization.step;
    biases[index] = static_cast<float>(bias);
    lower_offsets[index] = std::isnan(bias) ? -unbounded : static_cast<float>(bias - error_bound);
    upper_offsets[index] = std::isnan(bias) ? unbounded : static_cast<float>(bias + error_bound);
}

template <class Store>
void QuantizedEmbeddings::quantize_each_row(const EmbeddingScaler& scaler, EmbeddingSpan rows,
                                            PcaReduction reduction, int offset, Store store) {
    const Index count = std::ssize(rows);
    if (reduction.basis == nullptr) {
        for (Index i = 0; i < count; ++i) {
            const ScaledRowInfo scaled = scaler.transform_row(rows[i], scaled_row_.data());
            quantize_row(scaler.config(), {scaled, scaled.squared_norm, 0, 0}, i, offset);
            store(i);
        }
        return;
    }
    const Index size = reduction.coordinate_count;
    Buffer<float> coordinates(rotation_batch_size * size);
    std::array<ReducedRowInfo, rotation_batch_size> infos{};
    for (Index index = 0; index < ceil_div(count, rotation_batch_size); ++index) {
        const Range batch = Range::get_block(count, rotation_batch_size, index);
        reduction.basis->reduce_rows(scaler, slice(rows, batch), size, coordinates.data(),
                                     infos.data());
        for (Index i = 0; i < batch.size; ++i) {
            std::copy_n(&coordinates[i * size], size, scaled_row_.data());
            quantize_row(scaler.config(), infos[i], batch.first + i, offset);
            residual_norms[batch.first + i] = static_cast<float>(infos[i].residual_norm);
            store(batch.first + i);
        }
    }
}

void QuantizedEmbeddings::quantize_rows(const EmbeddingScaler& scaler, Precision precision,
                                        EmbeddingSpan rows, PcaReduction reduction) {
    const Index count = std::ssize(rows);
    const Index padded = ceil_div(count, microkernel_row_count) * microkernel_row_count;
    allocate_storage(scaler, precision, reduction, padded, false);
    quantize_each_row(scaler, rows, reduction, kernel_.row_offset, [&](Index i) {
        std::ranges::copy(quantized_row_, storage_.data() + i * words_per_row_);
    });
    std::fill(storage_.data() + count * words_per_row_, storage_.data() + padded * words_per_row_,
              0);
}

void QuantizedEmbeddings::quantize_columns(const EmbeddingScaler& scaler, Precision precision,
                                           EmbeddingSpan columns, PcaReduction reduction) {
    allocate_storage(scaler, precision, reduction, tile_column_count, true);
    quantize_each_row(scaler, columns, reduction, 0, [&](Index j) { pack_column(j); });
    pad_last_panel(std::ssize(columns));
}

void QuantizedEmbeddings::copy_columns(const EmbeddingScaler& scaler, PcaReduction reduction,
                                       const QuantizedEmbeddings& source, Range rows,
                                       Index first_column) {
    if (first_column == 0) {
        allocate_storage(scaler, source.precision_, reduction, tile_column_count, true);
    }
    for (const auto terms :
         {&QuantizedEmbeddings::scales, &QuantizedEmbeddings::biases,
          &QuantizedEmbeddings::lower_offsets, &QuantizedEmbeddings::upper_offsets,
          &QuantizedEmbeddings::residual_norms}) {
        if ((source.*terms).empty()) continue;
        std::copy_n(&(source.*terms)[rows.first], rows.size, &(this->*terms)[first_column]);
    }
    for (Index i = 0; i < rows.size; ++i) {
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(
            &source.storage_[(rows.first + i) * words_per_row_]);
        std::transform(bytes, bytes + words_per_row_ * Index{sizeof(Word)},
                       reinterpret_cast<std::uint8_t*>(quantized_row_.data()),
                       [offset = kernel_.row_offset](std::uint8_t byte) {
                           return static_cast<std::uint8_t>(byte - offset);
                       });
        pack_column(first_column + i);
    }
    pad_last_panel(first_column + rows.size);
}

void QuantizedEmbeddings::pad_last_panel(Index column_count) {
    std::ranges::fill(quantized_row_, 0);
    for (Index j = column_count; j % kernel_.panel_width != 0; ++j) pack_column(j);
}

void QuantizedEmbeddings::pack_column(Index index) {
    const Index stride = kernel_.panel_width;
    Word* column = storage_.data() + index % stride + index / stride * stride * words_per_column_;
    Index position = 0;
    for (Index first = 0; first < words_per_row_; first += block_size_) {
        const auto block = std::span<const Word>(quantized_row_)
                               .subspan(first, std::min(block_size_, words_per_row_ - first));
        column[position++ * stride] = precision_ == Int8
                                          ? dispatch_simd<compute_initial_sums>(
                                                block, kernel_.row_offset, kernel_.has_int16_sums)
                                          : 0;
        for (const Word word : block) column[position++ * stride] = word;
    }
}

void QuantizedEmbeddings::multiply(Range rows, const QuantizedEmbeddings& columns,
                                   Range column_range, float* products) const {
    const Index stride = kernel_.panel_width;
    for (Index first = column_range.first / stride * stride; first < column_range.end();
         first += stride) {
        // Prefetches a part of the next rows with each panel. The other kernels do so themselves.
        if (kernel_.has_int16_sums) {
            const Index byte_count = rows.size * words_per_row_ * Index{sizeof(Word)};
            prefetch(storage_.data() + rows.end() * words_per_row_,
                     byte_count * stride / tile_column_count,
                     byte_count * first / tile_column_count);
        }
        kernel_.multiply(storage_.data() + rows.first * words_per_row_, rows.size,
                         columns.storage_.data() + first * words_per_column_, words_per_row_,
                         block_size_, products + first);
    }
}

}  // namespace fisherkit
