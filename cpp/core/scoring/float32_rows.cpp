#include "scoring/float32_rows.h"

#include <algorithm>
#include <array>

#include "linalg/tolerances.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index float32_sum_lane_count = 16;
constexpr int columns_per_step = Float32Rows::output_padding + 1;

// Consecutive rows of a Float32Rows.
struct Float32RowsView {
    const float* values;
    const double* biases;
};

template <class Isa>
FISHERKIT_KERNEL Index multiply_selected_rows(Float32RowsView row, Float32RowsView columns,
                                              Index stride, const ColumnMask* selected,
                                              double* output) {
    using Floats = simd::Vector<Isa, float>;
    constexpr Index lanes = simd::lane_count<Isa, float>;
    constexpr int vectors = float32_sum_lane_count / lanes;
    std::array<Index, tile_column_count + 2 * Index{columns_per_step}> indices;
    Index count = 0;
    selected->for_each([&](Index j) FISHERKIT_INLINED { indices[count++] = j; });
    if (count == 0) return 0;
    std::fill_n(&indices[count], 2 * columns_per_step, Index{indices[count - 1]});
    for (Index first = 0; first < count; first += columns_per_step) {
        std::array<std::array<Floats, vectors>, columns_per_step> sums{};
        std::array<const float*, 2 * std::size_t{columns_per_step}>
            addresses;  // of this step and the next
        simd::unroll<2 * columns_per_step>([&](int c) FISHERKIT_INLINED {
            addresses[c] = columns.values + indices[first + c] * stride;
        });
        for (Index k = 0; k < stride; k += float32_sum_lane_count) {
            simd::unroll<columns_per_step>([&](int c) FISHERKIT_INLINED {
                prefetch_line(addresses[columns_per_step + c] + k);
            });
            simd::unroll<vectors>([&](int v) FISHERKIT_INLINED {
                Floats left;
                simd::load(left, row.values + k + v * lanes);
                simd::unroll<columns_per_step>([&](int c) FISHERKIT_INLINED {
                    Floats right;
                    simd::load(right, addresses[c] + k + v * lanes);
                    Isa::multiply_add(sums[c][v], left, right);
                });
            });
        }
        simd::unroll<columns_per_step>([&](int c) FISHERKIT_INLINED {
            auto& sum = sums[c];
            if constexpr (vectors == 4) sum = {sum[0] + sum[2], sum[1] + sum[3]};
            if constexpr (vectors >= 2) sum[0] += sum[1];
            output[first + c] = simd::reduce_sum<float>(sum[0]) +
                                (*row.biases + columns.biases[indices[first + c]]);
        });
    }
    return count;
}

}  // namespace

void Float32Rows::assign(const EmbeddingScaler& scaler, EmbeddingSpan rows) {
    const Index count = std::ssize(rows);
    const Index feature_count = scaler.config().feature_count;
    const Index step_count = ceil_div(feature_count, float32_sum_lane_count);
    const double relative_error =
        static_cast<double>(step_count + fixed_rounding_count) * float32_unit_roundoff;
    stride_ = step_count * float32_sum_lane_count;
    values_.resize(count * stride_);
    biases_.resize(count);
    error_bounds_.resize(count);
    const int thread_count = choose_thread_count(count_operations(count, feature_count) / 2);
    parallel_for_blocks(count, tile_column_count, thread_count, [&](Range task, int) {
        for (Index i = task.first; i < task.end(); ++i) {
            float* values = &values_[i * stride_];
            const auto [squared_norm, bias] = scaler.transform_row(rows[i], values);
            std::fill(values + feature_count, values + stride_, 0.0F);
            biases_[i] = bias;
            error_bounds_[i] = relative_error * squared_norm;
        }
    });
}

Index Float32Rows::compute_surrogates(Index row, const Float32Rows& columns, Index first_column,
                                      const ColumnMask& selected, double* output) const {
    const Float32RowsView left{&values_[row * stride_], &biases_[row]};
    const Float32RowsView right{&columns.values_[first_column * stride_],
                                &columns.biases_[first_column]};
    return visit_instruction_set([&]<class Isa> {
        return Isa::template run<multiply_selected_rows<Isa>>(left, right, stride_, &selected,
                                                              output);
    });
}

}  // namespace fisherkit
