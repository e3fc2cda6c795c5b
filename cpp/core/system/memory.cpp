#include "system/memory.h"

#include <algorithm>
#include <cstdio>

#include "system/machine.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace fisherkit {
namespace {

// For smaller allocations, querying the operating system would be a measurable overhead.
constexpr double min_checked_bytes = 64e6;

}  // namespace

OutOfMemoryError::OutOfMemoryError(const char* purpose, double required_bytes,
                                   double available_bytes) {
    std::snprintf(message_.data(), message_.size(),
                  "%s needs %.2f GB of memory, but only %.2f GB is available", purpose,
                  required_bytes / 1e9, std::max(available_bytes, 0.0) / 1e9);
}

void require_memory(double byte_count, const char* purpose) {
    if (byte_count < min_checked_bytes) return;
    const double available_bytes = std::min(get_available_memory(), get_available_address_space());
    if (byte_count > available_bytes) throw OutOfMemoryError(purpose, byte_count, available_bytes);
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t byte_count) {
#ifdef MADV_HUGEPAGE
    constexpr std::size_t min_huge_page_bytes = std::size_t{4} << 20U;  // NumPy's threshold
    if (byte_count < min_huge_page_bytes) return;
    const auto page_size = static_cast<std::size_t>(getpagesize());
    if (std::align(page_size, page_size, start, byte_count) != nullptr)
        madvise(start, byte_count, MADV_HUGEPAGE);
#endif
}

}  // namespace fisherkit
