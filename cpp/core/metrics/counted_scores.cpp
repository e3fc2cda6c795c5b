#include "metrics/counted_scores.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "metrics/distinct_scores.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index counting_block_size = Index{1} << 20;
constexpr double counting_nanoseconds_per_score = 0.6;

template <class Code>
constexpr Index code_count = Index{1} << (8 * sizeof(Code));

// Consecutive 8-bit scores are often equal, and increments of one counter form a dependency chain.
// Each bin therefore has several counters, which consecutive scores use in turn.
template <class Code>
constexpr Index counters_per_bin = sizeof(Code) == 1 ? 4 : 1;

template <class Code, bool HasLabels>
void count_code_block(const VectorView& codes, const std::uint8_t* is_positive, Range rows,
                      Index* counters) {
    constexpr Index unroll_count = 4;
    const std::byte* data = codes.buffer.data;
    const Index stride = codes.stride;
    const auto count_row = [&](Index row, Index lane) {
        Code code;
        std::memcpy(&code, data + row * stride, sizeof code);
        Index bin = code;
        if constexpr (HasLabels) bin += code_count<Code> * Index{is_positive[row] != 0};
        ++counters[bin * counters_per_bin<Code> + lane % counters_per_bin<Code>];
    };
    const Index end = rows.end();
    Index row = rows.first;
    for (; row + unroll_count <= end; row += unroll_count) {
        for (Index lane = 0; lane < unroll_count; ++lane) count_row(row + lane, lane);
    }
    for (; row < end; ++row) count_row(row, 0);
}

template <class Code>
Buffer<Index> count_typed_codes(const VectorView& codes, const std::uint8_t* is_positive) {
    const Index bin_count = code_count<Code> * (is_positive != nullptr ? 2 : 1);
    const int thread_count =
        choose_thread_count(counting_nanoseconds_per_score * static_cast<double>(codes.size));
    const auto count_block =
        is_positive != nullptr ? count_code_block<Code, true> : count_code_block<Code, false>;
    std::vector<std::vector<Index>> thread_counters(thread_count);
    parallel_for_blocks(codes.size, counting_block_size, thread_count, [&](Range rows, int worker) {
        thread_counters[worker].resize(bin_count * counters_per_bin<Code>);
        count_block(codes, is_positive, rows, thread_counters[worker].data());
    });
    Buffer<Index> histogram(bin_count);
    std::ranges::fill(histogram, 0);
    for (const std::vector<Index>& counters : thread_counters) {
        for (Index i = 0; i < std::ssize(counters); ++i) {
            histogram[i / counters_per_bin<Code>] += counters[i];
        }
    }
    return histogram;
}

// Run-length decoding: values[i] fills `out` from run_ends[i - 1] up to run_ends[i].
template <class Value>
void decode_runs(std::span<const Value> values, const std::vector<Index>& run_ends, Value* out) {
    constexpr double nanoseconds_per_byte = 0.2;
    const Index size = run_ends.back();
    const int thread_count =
        choose_thread_count(nanoseconds_per_byte * sizeof(Value) * static_cast<double>(size));
    parallel_for_blocks(size, counting_block_size, thread_count, [&](Range block, int) {
        Index run = std::ranges::upper_bound(run_ends, block.first) - run_ends.begin();
        for (Index first = block.first; first < block.end(); first = run_ends[run++]) {
            const Value value = values[run];
            std::fill(out + first, out + std::min(run_ends[run], block.end()), value);
        }
    });
}

}  // namespace

Buffer<Index> count_codes(const VectorView& codes, const std::uint8_t* is_positive) {
    return codes.buffer.data_type == DataType::UInt16
               ? count_typed_codes<std::uint16_t>(codes, is_positive)
               : count_typed_codes<std::uint8_t>(codes, is_positive);
}

SortedClassScores<float> make_counted_class(std::span<const float> scores,
                                            std::span<const double> counts) {
    SortedClassScores<float> result{.is_binned = true};
    result.scores.assign(scores.begin(), scores.end());
    result.weights.assign(counts.begin(), counts.end());
    result.suffix_weights.resize(counts.size() + 1);
    result.suffix_weights.back() = 0;
    std::partial_sum(counts.rbegin(), counts.rend(), result.suffix_weights.rbegin() + 1);
    return result;
}

SortedScores<float> expand_counted_scores(const SortedScores<float>& counted) {
    require_memory((counted.positives.get_total_weight() + counted.negatives.get_total_weight()) *
                       sizeof(float),
                   "expanding the counted scores");
    SortedScores<float> expanded;
    for (const TrialClass trial_class : trial_classes) {
        const SortedClassScores<float>& bins = counted.get_class(trial_class);
        std::vector<Index> run_ends(bins.size());
        for (Index i = 0; i < bins.size(); ++i) {
            run_ends[i] = bins.count_trials() - static_cast<Index>(bins.get_accepted_weight(i + 1));
        }
        Buffer<float>& scores = expanded.get_class(trial_class).scores;
        scores.resize(bins.count_trials());
        decode_runs<float>(bins.scores, run_ends, scores.data());
    }
    return expanded;
}

void write_counted_curve(const SortedScores<float>& counted, RocPoint* out) {
    std::vector<RocPoint> points;
    std::vector<Index> run_ends;
    for_each_distinct_score(counted, [&](double score, AcceptedWeights accepted) {
        points.push_back({accepted.tp / counted.positives.get_total_weight(),
                          accepted.fp / counted.negatives.get_total_weight(), score});
        run_ends.push_back(static_cast<Index>(accepted.tp + accepted.fp));
    });
    decode_runs<RocPoint>(points, run_ends, out);
}

}  // namespace fisherkit
