// Chooses among packed GEMM and two kernels for thin products, which cannot amortize packing.
#include <algorithm>
#include <array>

#include "linalg/kernels/kernels.h"
#include "linalg/kernels/packed_gemm.h"

namespace fisherkit::kernels {
namespace {

// GEMM as dot products of the contiguous rows of a with the contiguous columns of b.
template <class Isa, class T>
class DotProductGemm {
  public:
    // Dot products avoid packing b and padding it, but each ends in a reduction across lanes.
    static bool is_faster(InputMatrixRef<T> a, InputMatrixRef<T> b) {
        constexpr Index reduction_cost = 10;  // both in vector multiplications
        constexpr Index packing_cost = 12;
        if (!a.is_row_major || b.is_row_major || std::min(a.rows, b.cols) > 16) return false;
        return a.rows * b.cols * (ceil_div(a.cols, lanes) + reduction_cost) <
               (a.rows + packing_cost) * ceil_div(b.cols, lanes) * a.cols;
    }

    // Reads the larger operand once.
    FISHERKIT_KERNEL static void multiply(OutputMatrixRef<T> output, InputMatrixRef<T> a,
                                          InputMatrixRef<T> b, AccumulateMode mode) {
        const bool is_transposed = a.rows < b.cols;
        const InputMatrixRef<T> large = is_transposed ? b.transpose() : a;
        const InputMatrixRef<T> small = is_transposed ? a.transpose() : b;
        for (Index i = 0; i < large.rows; i += tile_rows) {
            const Range rows{i, std::min<Index>(tile_rows, large.rows - i)};
            for (Index j = 0; j < small.cols; j += tile_cols) {
                const Range cols{j, std::min<Index>(tile_cols, small.cols - j)};
                simd::call_with_constant<tile_cols>(
                    cols.size, [&]<int ColCount>() FISHERKIT_INLINED {
                        multiply_tile<ColCount>(
                            is_transposed ? output.block(cols, rows) : output.block(rows, cols),
                            large.slice_rows(rows), small.slice_columns(cols), mode, is_transposed);
                    });
            }
        }
    }

  private:
    using Vector = simd::Vector<Isa, T>;
    static constexpr Index lanes = simd::lane_count<Isa, T>;
    static constexpr int tile_rows = 4;
    static constexpr int tile_cols = Isa::register_count / 8;

    template <int ColCount>
    FISHERKIT_KERNEL static void multiply_tile(OutputMatrixRef<T> output, InputMatrixRef<T> a,
                                               InputMatrixRef<T> b, AccumulateMode mode,
                                               bool is_transposed) {
        std::array<const T*, tile_rows> rows;
        std::array<std::array<Vector, ColCount>, tile_rows> sums;
        simd::unroll<tile_rows>([&](int i) FISHERKIT_INLINED {
            rows[i] = a.data + std::min<Index>(i, a.rows - 1) * a.stride;
            simd::unroll<ColCount>([&](int j)
                                       FISHERKIT_INLINED { Isa::broadcast(sums[i][j], T{0}); });
        });
        const Index prefetch_distance = compute_prefetch_distance(a, tile_rows);
        const auto accumulate = [&](Index k, Index count) FISHERKIT_INLINED {
            std::array<Vector, ColCount> right;
            simd::unroll<ColCount>([&](int j) FISHERKIT_INLINED {
                Isa::load_partial(right[j], b.data + j * b.stride + k, count);
            });
            simd::unroll<tile_rows>([&](int i) FISHERKIT_INLINED {
                prefetch_line(rows[i] + k + prefetch_distance);
                Vector left;
                Isa::load_partial(left, rows[i] + k, count);
                simd::unroll<ColCount>([&](int j) FISHERKIT_INLINED {
                    Isa::multiply_add(sums[i][j], left, right[j]);
                });
            });
        };
        const Index whole_cols = a.cols / lanes * lanes;
        for (Index k = 0; k < whole_cols; k += lanes) accumulate(k, lanes);
        if (whole_cols < a.cols) accumulate(whole_cols, a.cols - whole_cols);
        const T sign = mode == AccumulateMode::Subtract ? -1 : 1;
        simd::unroll<tile_rows>([&](int i) FISHERKIT_INLINED {
            if (i >= a.rows) return;
            simd::unroll<ColCount>([&](int j) FISHERKIT_INLINED {
                T& element = is_transposed ? output.row(j)[i] : output.row(i)[j];
                const T sum = simd::reduce_sum<T>(sums[i][j]);
                element = mode == AccumulateMode::Assign ? sum : element + sign * sum;
            });
        });
    }
};

// GEMV: a row vector times a row-major matrix.
template <class Isa, class T>
class Gemv {
  public:
    static void multiply(T* output, Index output_stride, InputMatrixRef<T> vector,
                         InputMatrixRef<T> matrix, AccumulateMode mode) {
        Buffer<T> sums(ceil_div(matrix.cols, lanes) * lanes);
        std::ranges::fill(sums, 0);
        Isa::template run<accumulate>(sums.data(), vector, matrix);
        const T sign = mode == AccumulateMode::Subtract ? -1 : 1;
        for (Index j = 0; j < matrix.cols; ++j, output += output_stride) {
            *output = mode == AccumulateMode::Assign ? sums[j] : *output + sign * sums[j];
        }
    }

  private:
    using Vector = simd::Vector<Isa, T>;
    static constexpr Index lanes = simd::lane_count<Isa, T>;
    static constexpr int tile_vectors = 8;   // enough independent sums to hide the latency of FMA
    static constexpr Index block_rows = 16;  // few enough streams for the hardware prefetcher

    FISHERKIT_KERNEL static void accumulate(T* sums, InputMatrixRef<T> vector,
                                            InputMatrixRef<T> matrix) {
        for (Index k = 0; k < matrix.rows; k += block_rows) {
            const Range rows{k, std::min(block_rows, matrix.rows - k)};
            accumulate_block<tile_vectors>(sums, vector.slice_columns(rows),
                                           matrix.slice_rows(rows), 0);
        }
    }

    // Handles the columns from `j` on, in tiles of VectorCount vectors and then in narrower ones.
    template <int VectorCount>
    FISHERKIT_KERNEL static void accumulate_block(T* sums, InputMatrixRef<T> vector,
                                                  InputMatrixRef<T> matrix, Index j) {
        const Index step = vector.is_row_major ? 1 : vector.stride;
        const Index min_width = VectorCount == 1 ? 1 : VectorCount * lanes;
        for (; j + min_width <= matrix.cols; j += VectorCount * lanes) {
            const Index count = VectorCount == 1 ? std::min(lanes, matrix.cols - j) : lanes;
            std::array<Vector, VectorCount> tile;
            simd::unroll<VectorCount>([&](int v)
                                          FISHERKIT_INLINED { Isa::broadcast(tile[v], T{0}); });
            for (Index k = 0; k < matrix.rows; ++k) {
                Vector weight;
                Isa::broadcast(weight, vector.data[k * step]);
                simd::unroll<VectorCount>([&](int v) FISHERKIT_INLINED {
                    Vector values;
                    Isa::load_partial(values, matrix.data + k * matrix.stride + j + v * lanes,
                                      count);
                    Isa::multiply_add(tile[v], weight, values);
                });
            }
            simd::unroll<VectorCount>([&](int v) FISHERKIT_INLINED {
                Vector total;
                simd::load(total, sums + j + v * lanes);
                total += tile[v];
                simd::store(sums + j + v * lanes, total);
            });
        }
        if constexpr (VectorCount > 1) accumulate_block<VectorCount / 2>(sums, vector, matrix, j);
    }
};

// The product over an empty inner dimension is zero.
template <class T>
void store_empty_product(OutputMatrixRef<T> output, AccumulateMode mode, bool is_lower) {
    for (Index i = 0; mode == AccumulateMode::Assign && i < output.rows; ++i) {
        std::fill_n(output.row(i), is_lower ? i + 1 : output.cols, 0);
    }
}

}  // namespace

template <class T>
void gemm(OutputMatrixRef<T> output, InputMatrixRef<T> a, InputMatrixRef<T> b,
          AccumulateMode mode) {
    if (a.cols == 0) return store_empty_product(output, mode, false);
    // A single contiguous column is also column-major.
    if (b.cols == 1 && b.is_row_major && b.stride == 1) b = {b.data, b.rows, 1, b.rows, false};
    visit_instruction_set([&]<class Isa> {
        if (output.cols == 1 && !a.is_row_major) {
            Gemv<Isa, T>::multiply(output.data, output.stride, b.transpose(), a.transpose(), mode);
        } else if (output.rows == 1 && b.is_row_major && output.cols > 1) {
            Gemv<Isa, T>::multiply(output.data, 1, a, b, mode);
        } else if (DotProductGemm<Isa, T>::is_faster(a, b)) {
            Isa::template run<DotProductGemm<Isa, T>::multiply>(output, a, b, mode);
        } else {
            PackedGemm<Isa, T>::multiply(output, a, b, mode, false);
        }
    });
}

template <class T>
void syrk(OutputMatrixRef<T> output, InputMatrixRef<T> a, AccumulateMode mode) {
    if (a.cols == 0) return store_empty_product(output, mode, true);
    visit_instruction_set(
        [&]<class Isa> { PackedGemm<Isa, T>::multiply(output, a, a.transpose(), mode, true); });
}

template void gemm(OutputMatrixRef<float>, InputMatrixRef<float>, InputMatrixRef<float>,
                   AccumulateMode);
template void gemm(OutputMatrixRef<double>, InputMatrixRef<double>, InputMatrixRef<double>,
                   AccumulateMode);
template void syrk(OutputMatrixRef<float>, InputMatrixRef<float>, AccumulateMode);
template void syrk(OutputMatrixRef<double>, InputMatrixRef<double>, AccumulateMode);

}  // namespace fisherkit::kernels
