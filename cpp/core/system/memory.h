#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "system/compiler.h"
#include "system/types.h"

namespace fisherkit {

class OutOfMemoryError : public std::bad_alloc {
  public:
    OutOfMemoryError(const char* purpose, double required_bytes, double available_bytes);
    [[nodiscard]] const char* what() const noexcept override { return message_.data(); }

  private:
    std::array<char, 200> message_{};
};

// Throws OutOfMemoryError unless `byte_count` more bytes are available. Linux overcommits memory
// and kills the process on first use, so large allocations are checked in advance.
void require_memory(double byte_count, const char* purpose);

// Requests transparent huge pages, which make faulting in a large array several times faster.
void prefer_huge_pages(void* start, std::size_t byte_count);

// Leaves elements uninitialized, so that the threads that fill a buffer also take its page faults.
template <class T>
struct BufferAllocator {
    using value_type = T;

    BufferAllocator() = default;
    template <class U>
    explicit BufferAllocator(const BufferAllocator<U>& /*other*/) {}

    // Aligns to a cache line, because a vector load that straddles two costs twice as much. The
    // padding is manual: aligned `new` bypasses malloc's thread cache, which slows small calls.
    T* allocate(std::size_t count) {
        auto* block =
            static_cast<std::uint8_t*>(::operator new(count * sizeof(T) + cache_line_bytes));
        const auto padding =
            cache_line_bytes - reinterpret_cast<std::uintptr_t>(block) % cache_line_bytes;
        block[padding - 1] = static_cast<std::uint8_t>(padding);
        prefer_huge_pages(block + padding, count * sizeof(T));
        return reinterpret_cast<T*>(block + padding);
    }
    void deallocate(T* start, std::size_t /*count*/) {
        auto* bytes = reinterpret_cast<std::uint8_t*>(start);
        ::operator delete(bytes - bytes[-1]);
    }
    [[nodiscard]] static constexpr std::size_t max_size() {
        return (PTRDIFF_MAX - cache_line_bytes) / sizeof(T);
    }
    void construct(T* address) { ::new (static_cast<void*>(address)) T; }
    bool operator==(const BufferAllocator&) const = default;
};

template <class T>
using Buffer = std::vector<T, BufferAllocator<T>>;

}  // namespace fisherkit
