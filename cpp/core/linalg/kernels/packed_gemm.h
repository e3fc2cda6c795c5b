// Packed GEMM in the style of GotoBLAS: b is packed into panels that stay in the L2 cache, and a
// microkernel accumulates one tile of the output in registers.
//
// Eigen's microkernel uses half of 32 registers, and Eigen packs both operands, which thin and
// triangular products never repay. Here a row-major `a` is read in place.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "linalg/matrix_ref.h"
#include "simd/dispatch.h"
#include "system/memory.h"

namespace fisherkit::kernels {

// The distance in elements at which to prefetch `a`: `row_count` rows, and at least a page.
template <class T>
Index compute_prefetch_distance(InputMatrixRef<T> a, Index row_count) {
    constexpr Index page_size = 4096 / sizeof(T);
    return a.is_row_major ? std::max(row_count * a.stride, page_size) : 0;
}

template <class Isa, class T>
class PackedGemm {
  public:
    // output = a b. If `is_lower`, b is a' and only the lower triangle is written.
    static void multiply(OutputMatrixRef<T> output, InputMatrixRef<T> a, InputMatrixRef<T> b,
                         AccumulateMode mode, bool is_lower) {
        // The packed block of b takes half of the L2 cache. A narrow block may then be deep, so
        // that the rows of a are read sequentially.
        const Index cache_capacity = Eigen::l2CacheSize() / 2 / Index{sizeof(T)};
        const Index padded_cols = ceil_div(output.cols, panel_width) * panel_width;
        const Index fitting_k = a.is_row_major ? cache_capacity / padded_cols : 0;
        const Index block_k =
            choose_block_size(a.cols, std::clamp(fitting_k, min_block_k, max_block_k), 1);
        const Index block_n = choose_block_size(
            output.cols, std::max(cache_capacity / block_k, panel_width), panel_width);
        Buffer<T> panels((block_n + panel_width) * block_k);
        for (Index k = 0; k < a.cols; k += block_k) {
            const Range inner{k, std::min(block_k, a.cols - k)};
            for (Index j = 0; j < output.cols; j += block_n) {
                const Range cols{j, std::min(block_n, output.cols - j)};
                const Range rows = is_lower ? Range{j, output.rows - j} : Range{0, output.rows};
                Isa::template run<pack>(b.slice_rows(inner).slice_columns(cols), panels.data());
                multiply_row_panels(output.block(rows, cols),
                                    a.slice_rows(rows).slice_columns(inner), panels.data(),
                                    &panels[block_n * block_k], mode, is_lower);
            }
            if (mode == AccumulateMode::Assign) mode = AccumulateMode::Add;
        }
    }

  private:
    using Vector = simd::Vector<Isa, T>;
    static constexpr Index lanes = simd::lane_count<Isa, T>;
    // The accumulators of a tile fill three quarters of the registers.
    static constexpr int tile_rows = Isa::register_count / 4;
    static constexpr int tile_vectors = 3;
    static constexpr Index panel_width = tile_vectors * lanes;
    // Deep enough to amortize storing a tile, and shallow enough for its rows of a to stay cached.
    static constexpr Index min_block_k = 256;
    static constexpr Index max_block_k = 1024;

    // Splits `total` into the fewest equal blocks of about `max_size` or less, in whole `unit`s.
    static Index choose_block_size(Index total, Index max_size, Index unit) {
        return ceil_div(ceil_div(total, ceil_div(total, max_size)), unit) * unit;
    }

    // Copies b into contiguous panels of `panel_width` columns, padded to whole vectors.
    FISHERKIT_KERNEL static void pack(InputMatrixRef<T> b, T* panels) {
        if (!b.is_row_major) return pack_transposed(b, panels);
        const Index whole_cols = b.cols / panel_width * panel_width;
        for (Index k = 0; k < b.rows; ++k) {
            const T* row = b.data + k * b.stride;
            T* destination = panels + k * panel_width;
            Vector values;
            for (Index j = 0; j < whole_cols;
                 j += panel_width, destination += b.rows * panel_width) {
                simd::unroll<tile_vectors>([&](int v) FISHERKIT_INLINED {
                    simd::load(values, row + j + v * lanes);
                    simd::store(destination + v * lanes, values);
                });
            }
            for (Index j = whole_cols; j < b.cols; j += lanes, destination += lanes) {
                Isa::load_partial(values, row + j, std::min(lanes, b.cols - j));
                simd::store(destination, values);
            }
        }
    }

    FISHERKIT_KERNEL static void pack_transposed(InputMatrixRef<T> b, T* panels) {
        for (Index j = 0; j < b.cols; j += lanes) {
            T* destination = panels + j / panel_width * b.rows * panel_width + j % panel_width;
            for (Index k = 0; k < b.rows; k += lanes) {
                const Index count = std::min(lanes, b.rows - k);
                std::array<Vector, lanes> square;
                simd::unroll<lanes>([&](int i) FISHERKIT_INLINED {
                    const T* column = b.data + std::min(j + i, b.cols - 1) * b.stride;
                    Isa::load_partial(square[i], column + k, count);
                });
                simd::transpose(square);
                simd::unroll<lanes>([&](int i) FISHERKIT_INLINED {
                    if (i < count) simd::store(destination + (k + i) * panel_width, square[i]);
                });
            }
        }
    }

    // output = a panel, for at most one tile. Row i is written up to column `last_col + i`.
    template <int VectorCount>
    FISHERKIT_KERNEL static void run_microkernel(OutputMatrixRef<T> output, InputMatrixRef<T> a,
                                                 const T* panel, AccumulateMode mode,
                                                 Index last_col) {
        std::array<const T*, tile_rows> rows;
        std::array<std::array<Vector, VectorCount>, tile_rows> sums;
        simd::unroll<tile_rows>([&](int i) FISHERKIT_INLINED {
            const Index row = std::min<Index>(i, output.rows - 1);  // unused rows repeat the last
            rows[i] = a.data + row * (a.is_row_major ? a.stride : 1);
            simd::unroll<VectorCount>([&](int v) FISHERKIT_INLINED {
                Isa::broadcast(sums[i][v], T{0});
                prefetch_line(output.row(row) + v * lanes);
            });
        });
        const T* next_rows = a.data + compute_prefetch_distance(a, tile_rows);
        const Index step = a.is_row_major ? 1 : a.stride;
        for (Index k = 0; k != a.cols * step; k += step, panel += panel_width) {
            prefetch_line(next_rows + (k & (tile_rows - 1)) * a.stride + k);
            std::array<Vector, VectorCount> right;
            simd::unroll<VectorCount>(
                [&](int v) FISHERKIT_INLINED { simd::load(right[v], panel + v * lanes); });
            simd::unroll<tile_rows>([&](int i) FISHERKIT_INLINED {
                Vector left;
                Isa::broadcast(left, rows[i][k]);
                simd::unroll<VectorCount>([&](int v) FISHERKIT_INLINED {
                    Isa::multiply_add(sums[i][v], left, right[v]);
                });
            });
        }
        Vector sign;
        Isa::broadcast(sign, T(mode == AccumulateMode::Subtract ? -1 : 1));
        const auto store_row = [&](int i, Index col_count) FISHERKIT_INLINED {
            simd::unroll<VectorCount>([&](int v) FISHERKIT_INLINED {
                T* address = output.row(i) + v * lanes;
                const Index count = std::clamp<Index>(col_count - v * lanes, 0, lanes);
                Vector result = sums[i][v];
                if (mode != AccumulateMode::Assign) {
                    Isa::load_partial(result, address, count);
                    Isa::multiply_add(result, sign, sums[i][v]);
                }
                Isa::store_partial(address, result, count);
            });
        };
        if (output.rows == tile_rows && output.cols <= last_col) {  // all rows share their masks
            simd::unroll<tile_rows>([&](int i) FISHERKIT_INLINED { store_row(i, output.cols); });
        } else {
            simd::unroll<tile_rows>([&](int i) FISHERKIT_INLINED {
                if (i < output.rows) store_row(i, std::min(output.cols, last_col + i + 1));
            });
        }
    }

    // output = a panels, one tile at a time. Row i is written up to column `last_col + i`.
    FISHERKIT_KERNEL static void run_macrokernel(OutputMatrixRef<T> output, InputMatrixRef<T> a,
                                                 const T* panels, AccumulateMode mode,
                                                 Index last_col) {
        for (Index i = 0; i < output.rows; i += tile_rows) {
            const Range rows{i, std::min<Index>(tile_rows, output.rows - i)};
            const Index end_col = std::min(output.cols, last_col + rows.end());
            for (Index j = 0; j < end_col; j += panel_width) {
                const Range cols{j, std::min(panel_width, end_col - j)};
                simd::call_with_constant<tile_vectors>(
                    ceil_div(cols.size, lanes), [&]<int VectorCount>() FISHERKIT_INLINED {
                        run_microkernel<VectorCount>(output.block(rows, cols), a.slice_rows(rows),
                                                     panels + j * a.cols, mode, last_col + i - j);
                    });
            }
        }
    }

    // Runs the macrokernel on `panel_width` rows of a at a time. The elements of a row of a
    // column-major `a` are too far apart for the cache, so those rows are packed into `scratch`.
    // If `is_lower`, `panels` already holds the first rows in that layout.
    static void multiply_row_panels(OutputMatrixRef<T> output, InputMatrixRef<T> a, const T* panels,
                                    T* scratch, AccumulateMode mode, bool is_lower) {
        for (Index i = 0; i < output.rows; i += panel_width) {
            const Range rows{i, std::min(panel_width, output.rows - i)};
            InputMatrixRef<T> row_panel = a.slice_rows(rows);
            if (!row_panel.is_row_major) {
                const bool is_packed = is_lower && i < output.cols;
                if (!is_packed) Isa::template run<pack>(row_panel.transpose(), scratch);
                row_panel = {is_packed ? panels + i * a.cols : scratch, rows.size, a.cols,
                             panel_width, false};
            }
            Isa::template run<run_macrokernel>(output.block(rows, {0, output.cols}), row_panel,
                                               panels, mode, is_lower ? i : output.cols);
        }
    }
};

}  // namespace fisherkit::kernels
