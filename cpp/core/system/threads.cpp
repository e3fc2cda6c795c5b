#include "system/threads.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "system/machine.h"
#include "system/parallel_time.h"

namespace fisherkit {
namespace {

// A stack and a malloc arena. glibc aborts if it cannot allocate a new thread's local storage.
constexpr double address_space_per_thread = 80e6;

// 0 means that no limit is set.
std::atomic<int> main_thread_limit = 0;
thread_local int local_thread_limit = 0;
thread_local bool is_in_parallel_loop = false;

class ParallelLoop {
  public:
    ParallelLoop(Index task_count, const std::function<void(Index, int)>& body)
        : task_count_(task_count), body_(body) {}

    void run_worker(int worker) noexcept {
        // A thread's exception state is allocated on first use, which aborts without memory.
        std::ignore = std::current_exception();
        ExecutionContext::get_current() = context_;
        is_in_parallel_loop = true;
        capture_exception([&] {
            for (Index task = next_task_++; task < task_count_; task = next_task_++) {
                check_cancellation();
                body_(task, worker);
            }
        });
        is_in_parallel_loop = false;
        const std::scoped_lock lock(mutex_);
        ++finished_count_;
        worker_finished_.notify_one();
    }

    // Only the calling thread handles signals, so it keeps polling while it waits.
    void wait_for_workers(std::size_t thread_count) {
        std::unique_lock lock(mutex_);
        while (!worker_finished_.wait_for(lock, poll_interval,
                                          [&] { return finished_count_ == thread_count; })) {
            lock.unlock();
            capture_exception([] { check_cancellation(); });
            lock.lock();
        }
    }

    void rethrow_if_failed() const {
        if (first_exception_) std::rethrow_exception(first_exception_);
    }

  private:
    template <class Function>
    void capture_exception(Function function) noexcept {
        try {
            function();
        } catch (...) {
            const std::scoped_lock lock(mutex_);
            if (!first_exception_) first_exception_ = std::current_exception();
            next_task_ = task_count_;
            if (context_ != nullptr) context_->cancel();
        }
    }

    Index task_count_;
    const std::function<void(Index, int)>& body_;
    ExecutionContext* context_ = ExecutionContext::get_current();
    std::atomic<Index> next_task_ = 0;
    std::mutex mutex_;
    std::condition_variable worker_finished_;
    std::size_t finished_count_ = 0;
    std::exception_ptr first_exception_;
};

}  // namespace

int get_thread_limit() {
    const int limit = local_thread_limit > 0 ? local_thread_limit : main_thread_limit.load();
    return limit > 0 ? limit : count_usable_cores();
}

int get_local_thread_limit() { return local_thread_limit; }

void set_thread_limit(int thread_count, bool is_main_thread) {
    local_thread_limit = std::max(thread_count, 0);
    if (is_main_thread) main_thread_limit = local_thread_limit;
}

int choose_thread_count(double nanoseconds) {
    const double max_useful_threads = nanoseconds / min_nanoseconds_per_thread;
    if (max_useful_threads < 2 || is_in_parallel_loop) return 1;
    return static_cast<int>(std::min<double>(max_useful_threads, get_thread_limit()));
}

void run_on_threads(Index task_count, int thread_count,
                    const std::function<void(Index, int)>& body) {
    const ParallelRegionTimer timer;
    ParallelLoop loop(task_count, body);
    std::vector<std::thread> threads;
    const double max_new_threads = get_available_address_space() / address_space_per_thread;
    for (int worker = 1;
         worker < std::min<Index>(thread_count, task_count) && worker <= max_new_threads;
         ++worker) {
        try {
            threads.emplace_back([&loop, worker] { loop.run_worker(worker); });
        } catch (const std::exception&) {
            break;  // the threads that started run all the tasks
        }
    }
    loop.run_worker(0);
    loop.wait_for_workers(threads.size() + 1);
    for (auto& thread : threads) thread.join();
    loop.rethrow_if_failed();
}

}  // namespace fisherkit
