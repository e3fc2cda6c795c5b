// Runs many parallel loops of a few microseconds each, for which `parallel_for` would spend more
// time starting threads than computing. The workers spin between the loops.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>

#include "system/compiler.h"
#include "system/types.h"

namespace fisherkit {

class ThreadTeam {
  public:
    static constexpr Index max_task_count = 32;

    // Calls `leader` on the calling thread, with up to `thread_count - 1` workers.
    static void run(int thread_count, const std::function<void(ThreadTeam&)>& leader);

    // Calls body(task) for each task in [0, task_count), where task_count <= `max_task_count`. Only
    // the leader may call it. There is no barrier: it waits only for tasks that have started, so a
    // worker that the operating system has not scheduled causes no delay.
    void run_tasks(Index task_count, const std::function<void(Index)>& body);

  private:
    struct alignas(std::int64_t) Loop {
        std::int32_t id;  // consecutive, from 1
        std::int32_t task_count;
    };
    struct alignas(cache_line_bytes) TaskState {
        std::atomic<std::int32_t> claimed_loop_id = 0;
        std::exception_ptr exception;
    };

    explicit ThreadTeam(int thread_count) : thread_count_(thread_count) {}

    void run_worker(int worker);
    void claim_tasks(Loop loop, int worker);

    std::array<TaskState, max_task_count> tasks_;
    alignas(cache_line_bytes) std::atomic<Loop> loop_ = Loop{0, 0};
    std::atomic<bool> is_finished_ = false;
    int thread_count_;
    const std::function<void(Index)>* body_ = nullptr;
    alignas(cache_line_bytes) std::atomic<Index> completed_count_ = 0;
    std::chrono::duration<double> time_in_loops_{};
};

}  // namespace fisherkit
