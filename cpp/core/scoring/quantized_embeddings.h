// Scalar quantization of scaled rows to int8 or float32, with a worst-case quantization error
// bound.
//
// int8: let x' be x after symmetric per-row quantization, e = |x - x'| and n = |x| + e. By the
// Cauchy-Schwarz and AM-GM inequalities, for any r > 0,
//     |x.y - x'.y'| <= e_x n_y + n_x e_y <= (e_x^2 / r + r n_x^2) / 2 + (e_y^2 / r + r n_y^2) / 2.
// The error of a pair is thus at most the sum of two per-row error bounds.
//
// float32: each rounding of term k adds an error of at most 2^-24 |x_k y_k|, and the inequality
// |x_k y_k| <= (x_k^2 + y_k^2) / 2 separates that into per-row bounds as well.
//
// With a PcaReduction, x and y above are the PCA coordinates, and pca_basis.h bounds the rest.
#pragma once

#include <vector>

#include "scoring/pca_basis.h"
#include "scoring/quantized_gemm.h"

namespace fisherkit {

// In increasing order. Exact is the exact kernel, which needs no quantization.
enum Precision : std::uint8_t { Int8, Float32, Exact };

// With more features, int8 dot products could overflow int32, and float32 bounds are too loose.
inline constexpr Index max_quantized_feature_count = 1 << 16;

// The surrogate score of row i and column j is strictly greater than
//     product * scales[i] * scales[j] + lower_offsets[i] + lower_offsets[j]
// and strictly less than the same with `upper_offsets`, even if these are evaluated in float32.
// With a PcaReduction, each bound must be widened by residual_norms[i] * residual_norms[j].
class QuantizedEmbeddings {
  public:
    // `precision` is Int8 or Float32.
    void quantize_rows(const EmbeddingScaler& scaler, Precision precision, EmbeddingSpan rows,
                       PcaReduction reduction = {});
    // Packs at most `tile_column_count` columns into panels.
    void quantize_columns(const EmbeddingScaler& scaler, Precision precision, EmbeddingSpan columns,
                          PcaReduction reduction = {});
    // Packs already quantized rows as the columns from `first_column` on, and drops any later ones.
    // `source` must have been quantized with the same `scaler` and `reduction`.
    void copy_columns(const EmbeddingScaler& scaler, PcaReduction reduction,
                      const QuantizedEmbeddings& source, Range rows, Index first_column);

    // Writes `tile_column_count` products per row, of which those outside `column_range` are
    // undefined. `rows.first` must be a multiple of `microkernel_row_count`, and `products` must
    // have space for `rows.size` rounded up to such a multiple.
    void multiply(Range rows, const QuantizedEmbeddings& columns, Range column_range,
                  float* products) const;

    Buffer<float> scales;
    Buffer<float> biases;
    Buffer<float> lower_offsets;
    Buffer<float> upper_offsets;
    Buffer<float> residual_norms;  // empty without a PcaReduction

  private:
    void allocate_storage(const EmbeddingScaler& scaler, Precision precision,
                          PcaReduction reduction, Index count, bool is_columns);
    // Calls store(index) after writing each row to `quantized_row_`.
    template <class Store>
    void quantize_each_row(const EmbeddingScaler& scaler, EmbeddingSpan rows,
                           PcaReduction reduction, int offset, Store store);
    // Quantizes `scaled_row_`.
    void quantize_row(const ScoringConfig& config, const ReducedRowInfo& info, Index index,
                      int offset);
    void pack_column(Index index);
    void pad_last_panel(Index column_count);

    Precision precision_ = Float32;
    QuantizedGemmKernel kernel_{};
    Index words_per_row_ = 0;
    Index block_size_ = 0;
    Index words_per_column_ = 0;  // including the initial value of each block
    Buffer<Word> storage_;
    std::vector<float> scaled_row_;
    std::vector<Word> quantized_row_;
};

}  // namespace fisherkit
