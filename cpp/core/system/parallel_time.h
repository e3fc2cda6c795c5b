// Measures the time inside parallel regions, from which the benchmarks derive serial fractions.
#pragma once

namespace fisherkit {

struct ThreadTime {
    double wall_seconds = 0;
    double cpu_seconds = 0;  // always 0 on Windows
};

// Returns the total time that the calling thread has spent in the parallel regions it started.
ThreadTime get_parallel_time();

// Counts its lifetime as a parallel region. It replaces the time of the regions nested in it.
class ParallelRegionTimer {
  public:
    ParallelRegionTimer();
    ~ParallelRegionTimer();
    ParallelRegionTimer(const ParallelRegionTimer&) = delete;
    ParallelRegionTimer& operator=(const ParallelRegionTimer&) = delete;

    // Excludes time during which the calling thread computed alone.
    void add_serial_time(double seconds) { serial_seconds_ += seconds; }

  private:
    ThreadTime initial_total_;
    ThreadTime start_;
    double serial_seconds_ = 0;
};

}  // namespace fisherkit
