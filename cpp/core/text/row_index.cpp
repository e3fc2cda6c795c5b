#include "text/row_index.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

#include "system/compiler.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr double nanoseconds_per_row = 40;
constexpr Index keys_per_task = 1 << 14;
// Each dependent load is prefetched for a whole batch, so that the cache misses overlap.
constexpr Index batch_size = 32;
constexpr auto relaxed = std::memory_order_relaxed;

// Multiplicative hashing: the XOR of the two halves of word * (2^64 / golden ratio).
std::uint64_t mix_word(std::uint64_t word) {
    constexpr std::uint64_t multiplier = 0x9e3779b97f4a7c15U;
    return (word * multiplier) ^ multiply_high(word, multiplier);
}

std::uint64_t load_word(const char* bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

std::uint64_t hash_row(const KeyColumns& keys, Index row) {
    std::uint64_t hash = 0;
    for (const Index column : keys.columns) {
        const std::string_view cell = keys.table->get_cell(row, column);
        const Index length = std::ssize(cell);
        std::uint64_t cell_hash = mix_word(length + 1);
        std::uint64_t tail = 0;
        if (length >= 8) {
            for (Index i = 0; i < length - 8; i += 8) {
                cell_hash = mix_word(cell_hash ^ load_word(&cell[i]));
            }
            tail = load_word(&cell[length - 8]);
        } else {
            for (const char byte : cell) tail = tail << 8U | static_cast<std::uint8_t>(byte);
        }
        hash = mix_word(hash + mix_word(cell_hash ^ tail));
    }
    return hash;
}

bool are_rows_equal(const KeyColumns& left, Index left_row, const KeyColumns& right,
                    Index right_row) {
    return std::ranges::equal(left.columns, right.columns, [&](Index first, Index second) {
        return left.table->get_cell(left_row, first) == right.table->get_cell(right_row, second);
    });
}

bool has_hash(std::uint64_t entry, std::uint64_t hash) { return entry >> 32U == (hash & ~0U); }
Index get_row(std::uint64_t entry) { return static_cast<Index>(entry & ~0U) - 1; }

Index count_slots(Index row_count) {
    if (row_count >= std::numeric_limits<std::int32_t>::max()) {
        throw std::length_error("cannot join " + std::to_string(row_count) +
                                " rows: the maximum is 2**31 - 2. Split the file.");
    }
    const Index slot_count = 2 * row_count + 1;
    require_memory(static_cast<double>(slot_count) * sizeof(std::uint64_t), "indexing the IDs");
    return slot_count;
}

template <class Body>
void for_each_batch(Index row_count, Body body) {
    const int thread_count =
        choose_thread_count(nanoseconds_per_row * static_cast<double>(row_count));
    parallel_for_blocks(row_count, keys_per_task, thread_count, [&](Range rows, int) {
        for (Index first = rows.first; first < rows.end(); first += batch_size) {
            body(Range{first, std::min(batch_size, rows.end() - first)});
        }
    });
}

}  // namespace

RowIndex::RowIndex(KeyColumns keys)
    : keys_(std::move(keys)), slots_(count_slots(keys_.table->row_count())) {
    for_each_batch(keys_.table->row_count(), [&](Range rows) {
        std::array<std::uint64_t, batch_size> hashes{};
        for (Index i = 0; i < rows.size; ++i) {
            hashes[i] = hash_row(keys_, rows.first + i);
            prefetch_line(&slots_[get_home_slot(hashes[i])]);
        }
        for (Index i = 0; i < rows.size; ++i) insert_row(rows.first + i, hashes[i]);
    });
}

Index RowIndex::get_home_slot(std::uint64_t hash) const {
    return static_cast<Index>(multiply_high(hash, slots_.size()));
}

Index RowIndex::get_next_slot(Index slot) const {
    return slot + 1 == std::ssize(slots_) ? 0 : slot + 1;
}

// Returns the first slot, starting at `slot`, that is empty or has this hash.
Index RowIndex::find_candidate(std::uint64_t hash, Index slot) const {
    for (;; slot = get_next_slot(slot)) {
        const std::uint64_t entry = slots_[slot].load(relaxed);
        if (entry == 0 || has_hash(entry, hash)) return slot;
    }
}

// Lock-free insertion by compare-and-swap. Among equal rows the lowest index is kept, so the result
// does not depend on the thread count.
void RowIndex::insert_row(Index row, std::uint64_t hash) {
    const std::uint64_t new_entry = hash << 32U | static_cast<std::uint64_t>(row + 1);
    for (Index slot = get_home_slot(hash);; slot = get_next_slot(slot)) {
        std::uint64_t entry = slots_[slot].load(relaxed);
        if (entry == 0 && slots_[slot].compare_exchange_strong(entry, new_entry, relaxed)) return;
        if (!has_hash(entry, hash) || !are_rows_equal(keys_, row, keys_, get_row(entry))) continue;
        if (!has_duplicates_.load(relaxed)) has_duplicates_ = true;
        while (new_entry < entry) {
            if (slots_[slot].compare_exchange_weak(entry, new_entry, relaxed)) break;
        }
        return;
    }
}

void RowIndex::find_rows(const KeyColumns& queries, std::int32_t* matches) const {
    for_each_batch(queries.table->row_count(),
                   [&](Range rows) { find_batch(queries, rows, matches + rows.first); });
}

void RowIndex::find_batch(const KeyColumns& queries, Range rows, std::int32_t* matches) const {
    const TextTable& table = *keys_.table;
    const auto get_slot_row = [&](Index slot) { return get_row(slots_[slot].load(relaxed)); };
    std::array<std::uint64_t, batch_size> hashes{};
    std::array<Index, batch_size> slots{};
    for (Index i = 0; i < rows.size; ++i) {
        hashes[i] = hash_row(queries, rows.first + i);
        prefetch_line(&slots_[get_home_slot(hashes[i])]);
    }
    for (Index i = 0; i < rows.size; ++i) {
        slots[i] = find_candidate(hashes[i], get_home_slot(hashes[i]));
        if (const Index row = get_slot_row(slots[i]); row >= 0) {
            prefetch_line(&table.row_offsets()[row]);
            prefetch_line(table.get_bounds(row));
        }
    }
    for (Index i = 0; i < rows.size; ++i) {
        if (const Index row = get_slot_row(slots[i]); row >= 0) {
            prefetch_line(std::to_address(table.get_cell(row, keys_.columns.front()).begin()));
            prefetch_line(std::to_address(table.get_cell(row, keys_.columns.back()).end()));
        }
    }
    for (Index i = 0; i < rows.size; ++i) {
        Index row = get_slot_row(slots[i]);
        while (row >= 0 && !are_rows_equal(queries, rows.first + i, keys_, row)) {
            slots[i] = find_candidate(hashes[i], get_next_slot(slots[i]));
            row = get_slot_row(slots[i]);
        }
        matches[i] = static_cast<std::int32_t>(row);
    }
}

}  // namespace fisherkit
