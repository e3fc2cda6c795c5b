// Cancellation and progress.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>

#include "system/types.h"

namespace fisherkit {

inline constexpr std::chrono::milliseconds poll_interval{50};

// Stops a worker after another thread has thrown. It never propagates out of `parallel_for`.
struct CancelledError : std::exception {};

// The cancellation and progress state of one call into the core. On the thread that constructed it,
// `check_cancellation` calls `poll` with the completed fraction of the current pass, at most once
// per `poll_interval`. `poll` cancels the call by throwing.
class ExecutionContext {
  public:
    explicit ExecutionContext(std::function<void(double)> poll);
    ~ExecutionContext();
    ExecutionContext(const ExecutionContext&) = delete;
    ExecutionContext& operator=(const ExecutionContext&) = delete;

    // Returns the calling thread's context, or null.
    static ExecutionContext*& get_current();
    void cancel() { is_cancelled_ = true; }

  private:
    friend void begin_pass(Index total_work);
    friend void check_cancellation(Index completed_work);

    std::function<void(double)> poll_;
    ExecutionContext* previous_;
    std::thread::id owner_thread_ = std::this_thread::get_id();
    std::chrono::steady_clock::time_point last_poll_time_ = std::chrono::steady_clock::now();
    std::atomic<bool> is_cancelled_ = false;
    std::atomic<Index> completed_work_ = 0;
    Index total_work_ = 1;
};

// Resets the progress for a new pass over the data. It must be called outside `parallel_for`.
void begin_pass(Index total_work);

// Adds `completed_work` to the progress, and throws if the call was cancelled. It is thread-safe.
void check_cancellation(Index completed_work = 0);

}  // namespace fisherkit
