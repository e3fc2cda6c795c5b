#pragma once

#include <algorithm>

#include "linalg/matrix.h"
#include "system/threads.h"

namespace fisherkit {

// Calls body(i) for each row of a memory-bound pass over a matrix, in parallel if it is large.
template <class Body>
void parallel_for_rows(Index row_count, Index column_count, Body body) {
    // Such a pass reads and writes, and often takes the page faults of its output.
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(row_count, column_count, 2)));
    // Few partitions, so that threads seldom fault on the same huge page, but enough to balance a
    // triangle.
    const Index partition_count = std::min<Index>(row_count, 4 * thread_count - 3);
    parallel_for(partition_count, thread_count, [&](Index partition, int) {
        const Range rows = Range::get_partition(row_count, partition_count, partition);
        for (Index i = rows.first; i < rows.end(); ++i) body(i);
    });
}

inline Matrix make_zeros_in_parallel(Index rows, Index cols) {
    Matrix matrix = allocate_matrix(rows, cols);
    parallel_for_rows(rows, cols, [&](Index i) { matrix.row(i).setZero(); });
    return matrix;
}

}  // namespace fisherkit
