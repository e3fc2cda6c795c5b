#include "system/thread_team.h"

#include <algorithm>
#include <thread>

#include "system/parallel_time.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Spins for longer than a typical wait, and then yields, in case threads outnumber the free cores.
template <class Predicate>
void spin_until(Predicate is_ready) {
    constexpr std::chrono::microseconds max_spin_time{30};
    const auto deadline = std::chrono::steady_clock::now() + max_spin_time;
    while (!is_ready()) {
        if (std::chrono::steady_clock::now() > deadline) std::this_thread::yield();
    }
}

}  // namespace

void ThreadTeam::run(int thread_count, const std::function<void(ThreadTeam&)>& leader) {
    ThreadTeam team(std::min<int>(thread_count, max_task_count));
    if (thread_count == 1) {
        leader(team);
        return;
    }
    ParallelRegionTimer timer;
    // Each worker blocks in its task until the leader finishes, so one is left for worker 0.
    parallel_for(team.thread_count_, team.thread_count_, [&](Index, int worker) {
        if (worker > 0) team.run_worker(worker);  // until the leader has finished
        if (team.is_finished_) return;
        const auto start = std::chrono::steady_clock::now();
        try {
            leader(team);
        } catch (...) {
            team.is_finished_ = true;
            throw;
        }
        team.is_finished_ = true;
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        timer.add_serial_time((elapsed - team.time_in_loops_).count());
    });
}

void ThreadTeam::run_tasks(Index task_count, const std::function<void(Index)>& body) {
    check_cancellation();
    const auto start = std::chrono::steady_clock::now();
    const Loop loop{loop_.load().id + 1, static_cast<std::int32_t>(task_count)};
    body_ = &body;
    completed_count_ = 0;
    loop_ = loop;
    claim_tasks(loop, 0);
    spin_until([&] { return completed_count_ == task_count; });
    time_in_loops_ += std::chrono::steady_clock::now() - start;
    for (Index task = 0; task < task_count; ++task) {
        if (tasks_[task].exception) std::rethrow_exception(tasks_[task].exception);
    }
}

void ThreadTeam::run_worker(int worker) {
    for (Loop loop{0, 0}; !is_finished_; loop = loop_) {
        claim_tasks(loop, worker);
        spin_until([&] {
            check_cancellation();  // a cancelled leader may never have started
            return is_finished_ || loop_.load().id != loop.id;
        });
    }
}

// A worker starts with its own partition of the tasks, in alternating directions so that their data
// is still in its cache, and then steals from the others. A late worker can claim nothing from a
// completed loop, because all its tasks have at least that loop's ID.
void ThreadTeam::claim_tasks(Loop loop, int worker) {
    const Range partition = Range::get_partition(loop.task_count, thread_count_, worker);
    for (Index i = 0; i < loop.task_count; ++i) {
        const Index unwrapped = loop.id % 2 == 0 ? partition.first + i : partition.end() - 1 - i;
        const Index task = (unwrapped + loop.task_count) % loop.task_count;
        TaskState& state = tasks_[task];
        std::int32_t previous_id = state.claimed_loop_id;
        if (previous_id >= loop.id ||
            !state.claimed_loop_id.compare_exchange_strong(previous_id, loop.id)) {
            continue;
        }
        try {
            (*body_)(task);
        } catch (...) {
            state.exception = std::current_exception();
        }
        ++completed_count_;
    }
}

}  // namespace fisherkit
