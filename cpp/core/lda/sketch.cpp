#include "lda/sketch.h"

#include <algorithm>
#include <array>

#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// With eight entries a column, sparse sketches behave like dense ones in practice.
constexpr Index diagonal_count = 8;

// Bands are padded to a multiple of this, so that vector loops leave no remainder.
constexpr Index block_alignment = 16;

constexpr Index pad_block_size(Index size) {
    return ceil_div(size, block_alignment) * block_alignment;
}

// Adds the sketch of one block of columns to each row of `sums`. `doubled_block` is scratch space
// for two copies of the block, which makes every cyclic diagonal contiguous.
template <class T>
FISHERKIT_KERNEL void add_block(const Eigen::Block<ConstMatrixRef<T>>* columns,
                                const float* entries, const Index* offsets, Index block_size,
                                T* doubled_block, T* sums) {
    const Index padded_size = pad_block_size(block_size);
    std::array<const T*, diagonal_count> shifted;
    for (Index d = 0; d < diagonal_count; ++d) shifted[d] = doubled_block + offsets[d];
    std::fill_n(doubled_block, block_size + padded_size, T{0});
    for (Index i = 0; i < columns->rows(); ++i, sums += padded_size) {
        std::copy_n(columns->row(i).data(), columns->cols(), doubled_block);
        std::copy_n(columns->row(i).data(), columns->cols(), doubled_block + block_size);
#pragma omp simd
        for (Index j = 0; j < padded_size; ++j) {
            T sum = sums[j];
            FISHERKIT_UNROLL(8)
            for (Index d = 0; d < diagonal_count; ++d) {
                sum += entries[d * padded_size + j] * shifted[d][j];
            }
            sums[j] = sum;
        }
    }
}

}  // namespace

Sketch::Sketch(Index row_count, Index column_count)
    : row_count_(row_count),
      entries_(make_random_matrix(ceil_div(column_count, row_count) * diagonal_count,
                                  pad_block_size(row_count))
                   .cast<float>()),
      offsets_(entries_.rows()) {
    Random random(1);
    for (Index& offset : offsets_) offset = random.generate_index(row_count);
}

template <class T>
RowMajorMatrix<T> Sketch::apply(ConstMatrixRef<T> data) const {
    constexpr Index group_row_count = 8;  // these reuse a block's entries from the cache
    RowMajorMatrix<T> sums = allocate_zeros<T>(data.rows(), pad_block_size(row_count_));
    Buffer<T> doubled_block(row_count_ + pad_block_size(row_count_));
    for (Index i = 0; i < ceil_div(data.rows(), group_row_count); ++i) {
        const Range rows = Range::get_block(data.rows(), group_row_count, i);
        for (Index block = 0; block < ceil_div(data.cols(), row_count_); ++block) {
            const Range cols = Range::get_block(data.cols(), row_count_, block);
            const auto columns = data.block(rows.first, cols.first, rows.size, cols.size);
            dispatch_simd<add_block<T>>(&columns, entries_.row(block * diagonal_count).data(),
                                        &offsets_[block * diagonal_count], row_count_,
                                        doubled_block.data(), &sums(rows.first, 0));
        }
    }
    return sums.leftCols(row_count_);
}

void Sketch::write(MatrixRef<double> out) const {
    parallel_for(row_count_,
                 choose_thread_count(estimate_scan_time(count_operations(row_count_, out.cols()))),
                 [&](Index i, int) {
                     out.row(i).setZero();
                     for (Index d = 0; d < entries_.rows(); ++d) {
                         const Index column =
                             d / diagonal_count * row_count_ + (i + offsets_[d]) % row_count_;
                         if (column < out.cols()) out(i, column) += entries_(d, i);
                     }
                 });
}

template RowMajorMatrix<float> Sketch::apply<float>(ConstMatrixRef<float>) const;
template RowMajorMatrix<double> Sketch::apply<double>(ConstMatrixRef<double>) const;

}  // namespace fisherkit
