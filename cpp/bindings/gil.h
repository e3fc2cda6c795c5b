// Releases and reacquires the GIL.
#pragma once

#include <functional>

namespace fisherkit::bindings {

// Releases the GIL for the lifetime of the object.
class GilRelease {
  public:
    GilRelease();
    ~GilRelease();
    GilRelease(const GilRelease&) = delete;
    GilRelease& operator=(const GilRelease&) = delete;
};

// Calls `function` with the GIL held, from a thread that has released it or from a worker thread.
void run_with_gil(const std::function<void()>& function);

}  // namespace fisherkit::bindings
