#include "arrays/label_encoding.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "system/compiler.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr double nanoseconds_per_label = 3;
// The StringRefs of this many rows fit in the L1 cache.
constexpr Index rows_per_read = 256;
constexpr Index labels_per_cancellation_check = 1024 * rows_per_read;

template <class Word>
std::uint64_t load_word(const void* start, Index offset) {
    Word word;
    std::memcpy(&word, static_cast<const std::byte*>(start) + offset, sizeof word);
    return word;
}

// Multiplicative (Fibonacci) hashing: the constant is 2^64 divided by the golden ratio.
std::uint64_t mix_bits(std::uint64_t word) { return (word ^ (word >> 32U)) * 0x9e3779b97f4a7c15U; }

struct WordKey {
    std::uint64_t word = 0;

    [[nodiscard]] std::uint64_t compute_hash() const { return mix_bits(word); }
    bool operator==(const WordKey&) const = default;
};

// Stores a short string inline, and a long one as its address and a hash. A branch on the size
// would often be mispredicted, so all sizes from 4 to 16 bytes use one code path.
class StringKey {
  public:
    StringKey() = default;

    FISHERKIT_KERNEL explicit StringKey(const StringRef& string)
        : size_and_encoding_(static_cast<std::uint64_t>(string.size) << encoding_bits |
                             string.encoding) {
        const void* data = string.data;
        const Index size = string.size;
        if (size > max_inline_size) {
            address_ = data;
            tail_ = load_word<std::uint64_t>(data, size - 8);
            for (Index offset = 0; offset < size - 8; offset += 8) {
                head_ = mix_bits(head_ ^ load_word<std::uint64_t>(data, offset));
            }
        } else if (size >= 4) {
            const Index step = size / 8 * 4;  // four overlapping words cover every byte
            head_ = load_word<std::uint32_t>(data, 0) << 32U | load_word<std::uint32_t>(data, step);
            tail_ = load_word<std::uint32_t>(data, size - 4) << 32U |
                    load_word<std::uint32_t>(data, size - 4 - step);
        } else if (size > 0) {
            head_ =
                load_word<std::uint8_t>(data, 0) << 8U | load_word<std::uint8_t>(data, size / 2);
            tail_ = load_word<std::uint8_t>(data, size - 1);
        }
    }

    [[nodiscard]] std::uint64_t compute_hash() const {
        return mix_bits(mix_bits(head_ + size_and_encoding_) + tail_);
    }

    bool operator==(const StringKey& other) const {
        std::uint64_t difference = (head_ ^ other.head_) | (tail_ ^ other.tail_) |
                                   (size_and_encoding_ ^ other.size_and_encoding_);
        if (difference == 0 && address_ != nullptr) {
            const auto size = static_cast<Index>(size_and_encoding_ >> encoding_bits);
            for (Index offset = 0; offset < size - 8; offset += 8) {
                difference |= load_word<std::uint64_t>(address_, offset) ^
                              load_word<std::uint64_t>(other.address_, offset);
                // The early exit prevents vectorization, which is slower for a few words.
                if (difference != 0) break;
            }
        }
        return difference == 0;
    }

  private:
    static constexpr Index max_inline_size = 16;
    static constexpr unsigned encoding_bits = 8;

    std::uint64_t head_ = 0;
    std::uint64_t tail_ = 0;
    std::uint64_t size_and_encoding_ = 0;
    const void* address_ = nullptr;
};

// A hash table with linear probing. std::unordered_map would take as long as an LDA fit.
template <class Key>
class LabelTable {
  public:
    // Returns the key's class ID. A new key gets the next ID, and `row` as its first row.
    FISHERKIT_KERNEL ClassId find_or_insert(const Key& key, Index row) {
        std::size_t slot_index = key.compute_hash() >> shift_;
        for (; slots_[slot_index] >= 0; slot_index = get_next_slot(slot_index)) {
            if (key == keys[slots_[slot_index]]) return slots_[slot_index];
        }
        return insert(key, row, slot_index);
    }

    std::vector<Key> keys;
    std::vector<Index> first_rows;

  private:
    static constexpr unsigned initial_slot_bits = 10;
    // A collision costs a branch misprediction, so the load factor is at most 1/16 while the table
    // fits in the cache, and 1/4 beyond that.
    static constexpr std::size_t max_sparse_slot_count = 1 << 17;

    [[nodiscard]] std::size_t get_next_slot(std::size_t slot_index) const {
        return (slot_index + 1) & (slots_.size() - 1);
    }

    FISHERKIT_NOINLINE ClassId insert(Key key, Index row, std::size_t slot_index) {
        if (std::cmp_equal(keys.size(), std::numeric_limits<ClassId>::max())) {
            throw std::length_error("the number of distinct labels must be less than 2**31");
        }
        const ClassId class_id = slots_[slot_index] = static_cast<ClassId>(keys.size());
        keys.push_back(key);
        first_rows.push_back(row);
        if (keys.size() * (slots_.size() < max_sparse_slot_count ? 16 : 4) > slots_.size()) grow();
        return class_id;
    }

    void grow() {
        slots_.assign(2 * slots_.size(), -1);
        --shift_;
        for (ClassId class_id = 0; class_id < std::ssize(keys); ++class_id) {
            std::size_t slot_index = keys[class_id].compute_hash() >> shift_;
            while (slots_[slot_index] >= 0) slot_index = get_next_slot(slot_index);
            slots_[slot_index] = class_id;
        }
    }

    std::vector<ClassId> slots_ = std::vector<ClassId>(std::size_t{1} << initial_slot_bits, -1);
    unsigned shift_ = 64 - initial_slot_bits;
};

// Each thread encodes one partition with its own table. The tables are then merged into the first,
// and the class IDs are remapped. read_keys(rows, scratch) returns a function from row to key.
template <class Key, class KeyReader>
std::vector<Index> encode_keys(Index size, ClassId* class_ids, KeyReader read_keys) {
    const int partition_count =
        choose_thread_count(nanoseconds_per_label * static_cast<double>(size));
    std::vector<LabelTable<Key>> tables(partition_count);
    parallel_for(partition_count, partition_count, [&](Index partition, int) {
        const Range range = Range::get_partition(size, partition_count, partition);
        LabelTable<Key> table = std::move(tables[partition]);  // avoids false sharing
        std::array<StringRef, rows_per_read> scratch;
        for (Index offset = 0; offset < range.size; offset += rows_per_read) {
            if (offset > 0 && offset % labels_per_cancellation_check == 0) check_cancellation();
            const Range rows{range.first + offset, std::min(rows_per_read, range.size - offset)};
            const auto get_key = read_keys(rows, scratch.data());
            for (Index row = rows.first; row < rows.end(); ++row) {
                class_ids[row] = table.find_or_insert(get_key(row), row);
            }
        }
        tables[partition] = std::move(table);
    });

    std::vector<std::vector<ClassId>> merged_ids(partition_count);
    for (Index partition = 1; partition < partition_count; ++partition) {
        const LabelTable<Key>& table = tables[partition];
        for (Index local_id = 0; local_id < std::ssize(table.keys); ++local_id) {
            if (local_id % labels_per_cancellation_check == 0) check_cancellation();
            merged_ids[partition].push_back(
                tables[0].find_or_insert(table.keys[local_id], table.first_rows[local_id]));
        }
    }
    parallel_for(partition_count - 1, partition_count - 1, [&](Index task, int) {
        const Range range = Range::get_partition(size, partition_count, task + 1);
        const ClassId* id_map = merged_ids[task + 1].data();
        for (Index row = range.first; row < range.end(); ++row) {
            class_ids[row] = id_map[class_ids[row]];
        }
    });
    return std::move(tables[0].first_rows);
}

template <class Word>
std::vector<Index> encode_words(LabelView labels, ClassId* class_ids) {
    return encode_keys<WordKey>(labels.size, class_ids, [labels](Range, StringRef*) {
        return [labels](Index row) {
            return WordKey{load_word<Word>(labels.data, row * labels.stride)};
        };
    });
}

}  // namespace

std::vector<Index> encode_labels(const LabelView& labels, ClassId* class_ids) {
    if (labels.item_size == 1) return encode_words<std::uint8_t>(labels, class_ids);
    if (labels.item_size == 2) return encode_words<std::uint16_t>(labels, class_ids);
    if (labels.item_size == 4) return encode_words<std::uint32_t>(labels, class_ids);
    if (labels.item_size == 8) return encode_words<std::uint64_t>(labels, class_ids);
    return encode_keys<StringKey>(labels.size, class_ids, [labels](Range, StringRef*) {
        return [labels](Index row) {
            return StringKey({labels.data + row * labels.stride, labels.item_size});
        };
    });
}

std::vector<Index> encode_strings(Index size, const StringReader& read_strings,
                                  ClassId* class_ids) {
    return encode_keys<StringKey>(size, class_ids, [&read_strings](Range rows, StringRef* strings) {
        read_strings(rows, strings);
        return [strings, first = rows.first](Index row) { return StringKey(strings[row - first]); };
    });
}

}  // namespace fisherkit
