#include "linalg/blas.h"

#include <algorithm>
#include <cmath>

#include "linalg/kernels/kernels.h"
#include "linalg/parallel_rows.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// The number of rows whose cache lines stay loaded while their columns are read.
constexpr Index transpose_block_rows = 16;

template <class Body>
void parallel_for_bands(Index row_count, Index column_count, Body body) {
    parallel_for_rows(
        ceil_div(row_count, transpose_block_rows), transpose_block_rows * column_count,
        [&](Index band) { body(Range::get_block(row_count, transpose_block_rows, band)); });
}

template <class T>
void run_gemm_kernel(MatrixRef<T> output, InputMatrixRef<T> a, InputMatrixRef<T> b,
                     AccumulateMode mode) {
    if (output.size() > 0) kernels::gemm(OutputMatrixRef<T>::from_matrix(output), a, b, mode);
}

struct WorkSplit {
    int thread_count;
    Index task_count;
};

template <class T>
WorkSplit split_work(double multiplication_count, Index max_task_count) {
    const double nanoseconds = estimate_gemm_time<T>(multiplication_count);
    const int thread_count = choose_thread_count(nanoseconds);
    const double round_count = 1 + nanoseconds / thread_count / max_step_nanoseconds;
    return {thread_count, std::min(thread_count * static_cast<Index>(round_count), max_task_count)};
}

FISHERKIT_KERNEL void add_lower_kernel(double* sum, const float* term, Index size, Range rows) {
    for (Index i = rows.first; i < rows.end(); ++i) {
#pragma omp simd
        for (Index j = i * size; j <= i * size + i; ++j) sum[j] += term[j];
    }
}

}  // namespace

template <class T>
void gemm(MatrixRef<T> output, InputMatrixRef<T> a, InputMatrixRef<T> b, AccumulateMode mode) {
    const double multiplication_count = count_operations(a.rows, a.cols, b.cols);
    const WorkSplit split = split_work<T>(multiplication_count, std::max(a.rows, b.cols));
    parallel_for(split.task_count, split.thread_count, [&](Index task, int) {
        if (a.rows >= b.cols) {
            const Range rows = Range::get_partition(a.rows, split.task_count, task);
            run_gemm_kernel<T>(output.middleRows(rows.first, rows.size), a.slice_rows(rows), b,
                               mode);
        } else {
            const Range cols = Range::get_partition(b.cols, split.task_count, task);
            run_gemm_kernel<T>(output.middleCols(cols.first, cols.size), a, b.slice_columns(cols),
                               mode);
        }
    });
}

template <class T>
void syrk(MatrixRef<T> output, InputMatrixRef<T> a, AccumulateMode mode) {
    const double multiplication_count = count_operations(a.rows, a.rows, a.cols);
    // Strips of the triangle with equal areas: each is a rectangle and a smaller triangle.
    const WorkSplit split = split_work<T>(multiplication_count / 2, a.rows);
    const auto get_strip_start = [&](Index task) {
        const double area = static_cast<double>(task) / static_cast<double>(split.task_count);
        return static_cast<Index>(static_cast<double>(a.rows) * std::sqrt(area));
    };
    parallel_for(split.task_count, split.thread_count, [&](Index task, int) {
        const Range strip{get_strip_start(task), get_strip_start(task + 1) - get_strip_start(task)};
        if (strip.size == 0) return;
        run_gemm_kernel<T>(output.block(strip.first, 0, strip.size, strip.first),
                           a.slice_rows(strip), a.slice_rows({0, strip.first}).transpose(), mode);
        kernels::syrk(OutputMatrixRef<T>::from_matrix(
                          output.block(strip.first, strip.first, strip.size, strip.size)),
                      a.slice_rows(strip), mode);
    });
}

template void gemm(MatrixRef<float>, InputMatrixRef<float>, InputMatrixRef<float>, AccumulateMode);
template void gemm(MatrixRef<double>, InputMatrixRef<double>, InputMatrixRef<double>,
                   AccumulateMode);
template void syrk(MatrixRef<float>, InputMatrixRef<float>, AccumulateMode);
template void syrk(MatrixRef<double>, InputMatrixRef<double>, AccumulateMode);

void trmm(MatrixRef<double> rows, const Matrix& lower) {
    constexpr Index panel_width = 192;  // a panel's copy stays in the cache
    constexpr Index strip_size = 48;    // few of the zeros are multiplied
    const Index row_count = lower.rows();
    const int thread_count = choose_thread_count(
        estimate_gemm_time<double>(count_operations(row_count, row_count, rows.cols()) / 2));
    parallel_for_blocks(rows.cols(), panel_width, thread_count, [&](Range cols, int) {
        const Matrix panel = rows.middleCols(cols.first, cols.size);
        parallel_for_blocks(row_count, strip_size, 1, [&](Range strip, int) {
            run_gemm_kernel<double>(rows.block(strip.first, cols.first, strip.size, cols.size),
                                    lower.block(strip.first, 0, strip.size, strip.end()),
                                    panel.topRows(strip.end()), AccumulateMode::Assign);
        });
    });
}

Matrix multiply_matrices(InputMatrixRef<double> a, InputMatrixRef<double> b) {
    Matrix output = allocate_matrix(a.rows, b.cols);
    gemm<double>(output, a, b);
    return output;
}

Matrix compute_gram(InputMatrixRef<double> a) {
    Matrix output = allocate_matrix(a.rows, a.rows);
    syrk<double>(output, a);
    symmetrize(output);
    return output;
}

template <class T>
void convert_rows(MatrixRef<T> output, ConstMatrixRef<double> rows) {
    parallel_for_rows(rows.rows(), rows.cols(),
                      [&](Index i) { output.row(i) = rows.row(i).cast<T>(); });
}

template void convert_rows<float>(MatrixRef<float>, ConstMatrixRef<double>);
template void convert_rows<double>(MatrixRef<double>, ConstMatrixRef<double>);

Matrix transpose_matrix(ConstMatrixRef<double> rows) {
    Matrix output = allocate_matrix(rows.cols(), rows.rows());
    parallel_for_bands(rows.rows(), rows.cols(), [&](Range band) {
        output.middleCols(band.first, band.size) =
            rows.middleRows(band.first, band.size).transpose();
    });
    return output;
}

void symmetrize(Matrix& matrix) {
    parallel_for_bands(matrix.rows(), matrix.cols(), [&](Range band) {
        for (Index j = 0; j < band.end(); ++j) {
            for (Index i = std::max(band.first, j + 1); i < band.end(); ++i)
                matrix(j, i) = matrix(i, j);
        }
    });
}

void add_lower_triangle(Matrix& sum, const RowMajorMatrix<float>& term) {
    constexpr Index band_size = 64;
    const Index row_count = sum.rows();
    parallel_for_blocks(
        row_count, band_size,
        choose_thread_count(estimate_scan_time(count_operations(row_count, row_count) / 2)),
        [&](Range rows, int) {
            dispatch_simd<add_lower_kernel>(sum.data(), term.data(), row_count, rows);
        });
}

}  // namespace fisherkit
