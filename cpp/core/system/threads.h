// Fork-join parallel loops. Threads exist only during a loop, so a forked child inherits no pool.
#pragma once

#include <functional>

#include "system/cost_model.h"
#include "system/execution_context.h"
#include "system/types.h"

namespace fisherkit {

// Returns the maximum thread count for a loop that the calling thread starts.
int get_thread_limit();

// Sets the calling thread's limit; 0 removes it. Threads without a limit use the main thread's.
// Each limit has a single writer, so concurrent scopes cannot restore each other's values.
void set_thread_limit(int thread_count, bool is_main_thread);

// Returns the calling thread's own limit, or 0 if it has none.
int get_local_thread_limit();

// Returns the thread count for work with this serial run time, or 1 inside a parallel loop.
int choose_thread_count(double nanoseconds);

void run_on_threads(Index task_count, int thread_count,
                    const std::function<void(Index, int)>& body);

// Calls body(task, worker) for each task in [0, task_count), with worker in [0, thread_count). The
// first exception cancels the other workers and is rethrown.
template <class Body>
void parallel_for(Index task_count, int thread_count, Body&& body) {
    if (thread_count > 1 && task_count > 1) {
        run_on_threads(task_count, thread_count, std::ref(body));
        return;
    }
    for (Index task = 0; task < task_count; ++task) {
        if (task > 0) check_cancellation();
        body(task, 0);
    }
}

// Calls body(block, worker) for consecutive ranges of `block_size` that cover [0, item_count).
template <class Body>
void parallel_for_blocks(Index item_count, Index block_size, int thread_count, Body&& body) {
    parallel_for(ceil_div(item_count, block_size), thread_count, [&](Index task, int worker) {
        body(Range::get_block(item_count, block_size, task), worker);
    });
}

}  // namespace fisherkit
