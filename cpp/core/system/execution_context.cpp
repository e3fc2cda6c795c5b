#include "system/execution_context.h"

#include <algorithm>
#include <utility>

namespace fisherkit {

ExecutionContext::ExecutionContext(std::function<void(double)> poll)
    : poll_(std::move(poll)), previous_(std::exchange(get_current(), this)) {}

ExecutionContext::~ExecutionContext() { get_current() = previous_; }

ExecutionContext*& ExecutionContext::get_current() {
    thread_local ExecutionContext* context = nullptr;
    return context;
}

void begin_pass(Index total_work) {
    if (ExecutionContext* context = ExecutionContext::get_current()) {
        context->completed_work_ = 0;
        context->total_work_ = std::max<Index>(total_work, 1);
    }
}

void check_cancellation(Index completed_work) {
    ExecutionContext* context = ExecutionContext::get_current();
    if (context == nullptr) return;
    if (completed_work > 0) context->completed_work_ += completed_work;
    if (context->is_cancelled_) throw CancelledError();
    if (std::this_thread::get_id() != context->owner_thread_) return;

    const auto now = std::chrono::steady_clock::now();
    if (now - context->last_poll_time_ < poll_interval) return;
    context->last_poll_time_ = now;
    context->poll_(std::min(1.0, static_cast<double>(context->completed_work_) /
                                     static_cast<double>(context->total_work_)));
}

}  // namespace fisherkit
