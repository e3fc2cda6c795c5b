#include "metrics/draws.h"

#include <algorithm>
#include <cmath>

#include "system/execution_context.h"

namespace fisherkit {
namespace {

// Up to this size, 32 random bits select an index with a relative bias below 2^-12.
constexpr Index max_size_for_32_bit_draws = Index{1} << 20;

}  // namespace

DrawCounts draw_counts(Index size, Index draw_count, Random& shared_random) {
    DrawCounts result(size);
    std::uint8_t* counts = result.data();
    Random random = shared_random;  // a local copy, which the counts cannot alias
    Index drawn_count = 0;
    if (size <= max_size_for_32_bit_draws) {
        const auto limit = static_cast<std::uint64_t>(size);
        for (; drawn_count + 2 <= draw_count; drawn_count += 2) {
            const std::uint64_t bits = random.generate_bits();
            ++counts[(bits >> 32U) * limit >> 32U];
            ++counts[(bits & 0xffffffffU) * limit >> 32U];
        }
    }
    for (; drawn_count < draw_count; ++drawn_count) {
        ++counts[random.generate_index(size)];
        if ((drawn_count + 1) % draws_per_cancellation_check == 0) check_cancellation();
    }
    shared_random = random;
    return result;
}

DrawCounts draw_group_counts(Index group_count, bool has_pairs, double draw_fraction,
                             Random& random) {
    // The number of groups that one positive and one negative trial can span.
    const Index min_draw_count = has_pairs ? 4 : 2;
    const Index draw_count =
        std::max<Index>(std::llround(draw_fraction * static_cast<double>(group_count)),
                        std::min(group_count, min_draw_count));
    return draw_counts(group_count, draw_count, random);
}

PseudoObservations draw_pseudo_observation_count(Index size, Random& random) {
    PseudoObservations result{.is_at_maximum = random.generate_index(2) == 1};
    while (random.generate_index(2 * size - result.count) < size - result.count) ++result.count;
    return result;
}

}  // namespace fisherkit
