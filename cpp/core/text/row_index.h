// The hash index of a join. A hash only selects candidates: every match is compared byte by byte.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "text/text_table.h"

namespace fisherkit {

// The columns whose cells together identify a row.
struct KeyColumns {
    const TextTable* table;
    std::vector<Index> columns;
};

class RowIndex {
  public:
    explicit RowIndex(KeyColumns keys);

    [[nodiscard]] bool has_duplicates() const { return has_duplicates_; }

    // Writes, for each row of `queries`, the first indexed row with equal cells, or -1.
    void find_rows(const KeyColumns& queries, std::int32_t* matches) const;

  private:
    [[nodiscard]] Index get_home_slot(std::uint64_t hash) const;
    [[nodiscard]] Index get_next_slot(Index slot) const;
    [[nodiscard]] Index find_candidate(std::uint64_t hash, Index slot) const;
    void insert_row(Index row, std::uint64_t hash);
    void find_batch(const KeyColumns& queries, Range rows, std::int32_t* matches) const;

    KeyColumns keys_;
    // Open addressing with linear probing. A slot is (hash << 32) | (row + 1), or 0 if empty.
    std::vector<std::atomic<std::uint64_t>, BufferAllocator<std::atomic<std::uint64_t>>> slots_;
    std::atomic<bool> has_duplicates_ = false;
};

}  // namespace fisherkit
