#include "scoring/exact_sums.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "simd/dispatch.h"

namespace fisherkit {
namespace {

constexpr Index sum_lane_count = 8;
// The hardware prefetcher follows a row, but cannot predict the address of the next one.
constexpr Index prefetch_distance = 4;
constexpr Index max_prefetch_bytes = 1024;

// The register tile. Each pair needs 64 bytes of accumulators.
template <class Isa>
constexpr int register_tile_rows = Isa::vector_bytes / 16;
template <class Isa>
constexpr int register_tile_columns = std::max<int>(2, 3 * Isa::vector_bytes / 32);

// A single row leaves registers for more columns, which then share its conversion to float64.
template <class Isa>
constexpr int single_row_tile_columns = Isa::vector_bytes > 16 ? 6 : 2;
// Enough independent sums to hide the latency of an addition.
template <class Isa>
constexpr int norm_tile_columns = Isa::vector_bytes > 16 ? 4 : 2;

// Accumulates the dot products, or the squared distances, of R rows with C rows in registers. With
// IsNorm, it accumulates the squared norms of the C rows of `right`, and prefetches those of
// `left`.
template <class Isa, class T, bool IsDistance, int R, int C, bool IsNorm = false>
class RegisterTile {
  public:
    FISHERKIT_KERNEL static void compute(const EmbeddingRef* left, const EmbeddingRef* right,
                                         Index feature_count, double* output, Index stride) {
        if (feature_count < sum_lane_count) {
            compute_narrow(left, right, feature_count, output, stride);
            return;
        }
        RegisterTile sums;
        for (Index k = 0; k + sum_lane_count <= feature_count; k += sum_lane_count) {
            sums.add<false>(left, right, k, 0);
            simd::unroll<IsNorm ? C : 0>(
                [&](int c) FISHERKIT_INLINED { prefetch_line(get_values(left[c]) + k); });
        }
        // The tail overlaps the previous step, so the lanes that were already added are masked.
        if (feature_count % sum_lane_count != 0) {
            sums.add<true>(left, right, feature_count - sum_lane_count,
                           feature_count % sum_lane_count);
        }
        FISHERKIT_UNROLL(24)
        for (int pair = 0; pair < R * C; ++pair) {
            auto& sum = sums.sums_[pair];
            if constexpr (vectors_per_sum == 4) sum = {sum[0] + sum[2], sum[1] + sum[3]};
            if constexpr (vectors_per_sum >= 2) sum[0] += sum[1];
            output[pair / C * stride + pair % C] = simd::reduce_sum<double>(sum[0]);
        }
    }

  private:
    using Doubles = simd::Vector<Isa, double>;
    static constexpr int lanes_per_vector = sizeof(Doubles) / sizeof(double);
    static constexpr int vectors_per_sum = sum_lane_count / lanes_per_vector;
    static constexpr std::array<double, 2 * sum_lane_count> tail_masks{0, 0, 0, 0, 0, 0, 0, 0,
                                                                       1, 1, 1, 1, 1, 1, 1, 1};

    static const T* get_values(const EmbeddingRef& row) {
        return static_cast<const T*>(row.values);
    }

    template <bool IsTail>
    FISHERKIT_KERNEL static void load(Doubles& output, const T* input, const double* lane_mask) {
        if constexpr (std::is_same_v<T, float>) {
            Isa::load_widened(output, input);
        } else {
            std::memcpy(&output, input, sizeof output);
        }
        if constexpr (IsTail) {
            Doubles factors;
            std::memcpy(&factors, lane_mask, sizeof factors);
            output *= factors;
        }
    }

    FISHERKIT_KERNEL static void add_term(Doubles& sum, const Doubles& a, const Doubles& b) {
        if constexpr (IsDistance) {
            sum += (a - b) * (a - b);
        } else if constexpr (std::is_same_v<T, float>) {
            // The product of two floats is exact in double, so FMA gives the same result.
            Isa::multiply_add(sum, a, b);
        } else {
            sum += a * b;
        }
    }

    template <bool IsTail>
    FISHERKIT_KERNEL void add(const EmbeddingRef* left, const EmbeddingRef* right, Index first,
                              Index tail_size) {
        FISHERKIT_UNROLL(4)
        for (int vector = 0; vector < vectors_per_sum; ++vector) {
            const Index lane = Index{vector} * lanes_per_vector;
            std::array<Doubles, R> a;
            FISHERKIT_UNROLL(4)
            for (int r = 0; r < (IsNorm ? 0 : R); ++r) {
                load<IsTail>(a[r], get_values(left[r]) + first + lane,
                             &tail_masks[tail_size + lane]);
            }
            FISHERKIT_UNROLL(6)
            for (int c = 0; c < C; ++c) {
                Doubles b;
                load<IsTail>(b, get_values(right[c]) + first + lane, &tail_masks[tail_size + lane]);
                FISHERKIT_UNROLL(4)
                for (int r = 0; r < R; ++r)
                    add_term(sums_[r * C + c][vector], IsNorm ? b : a[r], b);
            }
        }
    }

    static void compute_narrow(const EmbeddingRef* left, const EmbeddingRef* right,
                               Index feature_count, double* output, Index stride) {
        for (int pair = 0; pair < R * C; ++pair) {
            double sum = 0;
            for (Index k = 0; k < feature_count; ++k) {
                const double b = get_values(right[pair % C])[k];
                const double a = IsNorm ? b : get_values(left[pair / C])[k];
                sum += IsDistance ? (a - b) * (a - b) : a * b;
            }
            output[pair / C * stride + pair % C] = sum;
        }
    }

    std::array<std::array<Doubles, vectors_per_sum>, std::size_t{R} * C> sums_{};
};

template <class Isa, class T, bool IsDistance>
struct PairSums {
    FISHERKIT_KERNEL static void run(Index feature_count, std::span<const EmbeddingRef> left,
                                     const EmbeddingRef* right, double* output) {
        const Index bytes = std::min(feature_count * Index{sizeof(T)}, max_prefetch_bytes);
        for (Index i = 0; i < std::ssize(left); ++i) {
            if (i + prefetch_distance < std::ssize(left)) {
                prefetch(left[i + prefetch_distance].values, bytes);
                prefetch(right[i + prefetch_distance].values, bytes);
            }
            RegisterTile<Isa, T, IsDistance, 1, 1>::compute(&left[i], right + i, feature_count,
                                                            output + i, 0);
        }
    }
};

// This pass is the first to read the rows from memory. Each column of the tile therefore traverses
// its own partition of them: the hardware prefetcher follows several long streams at almost twice
// the bandwidth of one, or of interleaved adjacent rows.
template <class Isa, class T, bool IsDistance>
struct SquareSums {
    template <int C = norm_tile_columns<Isa>>
    FISHERKIT_KERNEL static void compute_tiles(Index feature_count,
                                               std::span<const EmbeddingRef> rows, double* output) {
        const Index partition_size = std::ssize(rows) / C;
        for (Index i = 0; i < partition_size; ++i) {
            std::array<EmbeddingRef, C> current;
            std::array<EmbeddingRef, C> next;
            std::array<double, C> sums;
            simd::unroll<C>([&](int c) FISHERKIT_INLINED {
                current[c].values = rows[c * partition_size + i].values;
                next[c].values =
                    rows[c * partition_size + std::min(i + 1, partition_size - 1)].values;
            });
            RegisterTile<Isa, T, IsDistance, 1, C, true>::compute(next.data(), current.data(),
                                                                  feature_count, sums.data(), 0);
            simd::unroll<C>([&](int c)
                                FISHERKIT_INLINED { output[c * partition_size + i] = sums[c]; });
        }
        if constexpr (C > 1) {
            compute_tiles<1>(feature_count, rows.subspan(C * partition_size),
                             output + C * partition_size);
        }
    }

    FISHERKIT_KERNEL static void run(Index feature_count, std::span<const EmbeddingRef> rows,
                                     double* output) {
        compute_tiles(feature_count, rows, output);
    }
};

template <class Isa, class T, bool IsDistance>
struct TileSums {
    template <int R, int C>
    FISHERKIT_KERNEL static void compute_columns(Index feature_count,
                                                 std::span<const EmbeddingRef> left,
                                                 const EmbeddingRef* right, double* output,
                                                 Index stride) {
        Index i = 0;
        for (; i + R <= std::ssize(left); i += R) {
            RegisterTile<Isa, T, IsDistance, R, C>::compute(&left[i], right, feature_count,
                                                            output + i * stride, stride);
        }
        if constexpr (R > 1)
            compute_columns<1, C>(feature_count, left.subspan(i), right, output + i * stride,
                                  stride);
    }

    template <int C>
    FISHERKIT_KERNEL static void compute_tiles(Index feature_count,
                                               std::span<const EmbeddingRef> left,
                                               std::span<const EmbeddingRef> right, double* output,
                                               Index stride) {
        constexpr int rows = C == register_tile_columns<Isa> ? register_tile_rows<Isa> : 1;
        const bool is_used = C <= register_tile_columns<Isa> || left.size() == 1;
        Index j = 0;
        for (; is_used && j + C <= std::ssize(right); j += C) {
            compute_columns<rows, C>(feature_count, left, &right[j], output + j, stride);
        }
        if constexpr (C > 1)
            compute_tiles<C - 1>(feature_count, left, right.subspan(j), output + j, stride);
    }

    FISHERKIT_KERNEL static void run(Index feature_count, std::span<const EmbeddingRef> left,
                                     std::span<const EmbeddingRef> right, double* output,
                                     Index stride) {
        compute_tiles<single_row_tile_columns<Isa>>(feature_count, left, right, output, stride);
    }
};

template <template <class, class, bool> class Loop, class T, bool IsDistance, class... Args>
void dispatch_sums(Args... args) {
    visit_instruction_set(
        [&]<class Isa> { Isa::template run<Loop<Isa, T, IsDistance>::run>(args...); });
}

template <template <class, class, bool> class Loop, class... Args>
void run_sums(SumType type, Args... args) {
    if (type.is_float32) {
        return type.is_distance ? dispatch_sums<Loop, float, true>(type.feature_count, args...)
                                : dispatch_sums<Loop, float, false>(type.feature_count, args...);
    }
    return type.is_distance ? dispatch_sums<Loop, double, true>(type.feature_count, args...)
                            : dispatch_sums<Loop, double, false>(type.feature_count, args...);
}

}  // namespace

void sum_squares(SumType type, std::span<const EmbeddingRef> rows, double* output) {
    if (type.is_float32) {
        dispatch_sums<SquareSums, float, false>(type.feature_count, rows, output);
    } else {
        dispatch_sums<SquareSums, double, false>(type.feature_count, rows, output);
    }
}

void sum_pairs(SumType type, std::span<const EmbeddingRef> left, const EmbeddingRef* right,
               double* output) {
    run_sums<PairSums>(type, left, right, output);
}

void sum_tile(SumType type, std::span<const EmbeddingRef> left, std::span<const EmbeddingRef> right,
              double* output, Index stride) {
    run_sums<TileSums>(type, left, right, output, stride);
}

}  // namespace fisherkit
