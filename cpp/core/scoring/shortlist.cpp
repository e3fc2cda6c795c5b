#include "scoring/shortlist.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <limits>

#include "linalg/tolerances.h"
#include "scoring/exact_kernel.h"
#include "scoring/quantized_embeddings.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index max_shortlist_probe_count = 48;
constexpr Index min_shortlist_feature_count = 32;
constexpr Index min_shortlist_gallery_size = 2048;
// In random order, a worker keeps about k (1 + ln(rows / k)) rows per probe. It gives up beyond
// this many per k, plus this fraction of its rows.
constexpr Index max_kept_rows_per_k = 32;
constexpr Index rows_per_kept_row = 64;

// Between the reciprocal of this and this, float32 sums of squares and of products cannot overflow,
// and their underflow is negligible.
constexpr float max_shortlist_squared_norm = 0x1p60F;

constexpr float infinite_float = std::numeric_limits<float>::infinity();
// Each gallery row of a register tile is in its own stream: see SquareSums in exact_sums.cpp.
constexpr int gallery_stream_count = 4;
constexpr int probes_per_register_tile = 3;

using TileValues = std::array<float, tile_column_count>;
using StreamRows = std::array<const float*, gallery_stream_count>;

// Multiplies P probes with one row of each stream. With IsFirst, also sums the rows' squares into
// `outputs[-1]`, and prefetches each stream's next row.
template <class Isa, int P, bool IsFirst>
FISHERKIT_KERNEL void multiply_stream_rows(const float* probes, const StreamRows& rows,
                                           Index feature_count, Index row_stride,
                                           TileValues* outputs, Index column) {
    using Floats = simd::Vector<Isa, float>;
    constexpr Index lanes = simd::lane_count<Isa, float>;
    constexpr int first_output = IsFirst ? -1 : 0;
    constexpr int sum_count = (P - first_output) * gallery_stream_count;
    std::array<Floats, sum_count> sums{};
    const auto add_terms = [&](Index k, Index count) FISHERKIT_INLINED {
        std::array<Floats, P> left;
        simd::unroll<P>([&](int p) FISHERKIT_INLINED {
            Isa::load_partial(left[p], probes + p * feature_count + k, count);
        });
        simd::unroll<gallery_stream_count>([&](int s) FISHERKIT_INLINED {
            Floats right;
            Isa::load_partial(right, rows[s] + k, count);
            if constexpr (IsFirst) {
                prefetch(rows[s] + k, 1, row_stride);
                Isa::multiply_add(sums[s], right, right);
            }
            simd::unroll<P>([&](int p) FISHERKIT_INLINED {
                Isa::multiply_add(sums[(p - first_output) * gallery_stream_count + s], left[p],
                                  right);
            });
        });
    };
    Index k = 0;
    for (; k + lanes <= feature_count; k += lanes) add_terms(k, lanes);
    if (k < feature_count) add_terms(k, feature_count - k);
    simd::unroll<sum_count>([&](int i) FISHERKIT_INLINED {
        const Index stream_offset =
            i % gallery_stream_count * (tile_column_count / gallery_stream_count);
        outputs[i / gallery_stream_count + first_output][stream_offset + column] =
            simd::reduce_sum<float>(sums[i]);
    });
}

// Writes the squared norms of a tile of rows to `outputs[0]`, and their products with probe p to
// `outputs[1 + p]`. A partial tile repeats its last row.
template <class Isa>
FISHERKIT_KERNEL void multiply_gallery_tile(std::span<const float> probes,
                                            const MatrixView* gallery, Range tile,
                                            TileValues* outputs) {
    constexpr Index stream_size = tile_column_count / gallery_stream_count;
    const Index width = gallery->cols;
    const Index probe_count = std::ssize(probes) / width;
    for (Index column = 0; column < std::min(stream_size, tile.size); ++column) {
        StreamRows rows;
        simd::unroll<gallery_stream_count>([&](int s) FISHERKIT_INLINED {
            const Index row = tile.first + std::min(s * stream_size + column, tile.size - 1);
            rows[s] = reinterpret_cast<const float*>(gallery->row(row).buffer.data);
        });
        multiply_stream_rows<Isa, 1, true>(probes.data(), rows, width, gallery->row_stride,
                                           outputs + 1, column);
        for (Index p = 1; p < probe_count; p += probes_per_register_tile) {
            simd::call_with_constant<probes_per_register_tile>(
                probe_count - p, [&]<int P>() FISHERKIT_INLINED {
                    multiply_stream_rows<Isa, P, false>(&probes[p * width], rows, width, 0,
                                                        outputs + 1 + p, column);
                });
        }
    }
}

// The estimate `product * scale + bias` is the cosine, or the probe's squared norm less the squared
// distance. Its error is at most the sum of the error bounds of the row and of the probe.
struct GalleryTerms {
    TileValues scales;
    TileValues biases;
    TileValues error_bounds;
};

FISHERKIT_KERNEL void compute_gallery_terms(const float* squared_norms, bool is_cosine,
                                            float tolerance, GalleryTerms* terms) {
#pragma omp simd
    for (Index j = 0; j < tile_column_count; ++j) {
        const float squared_norm = squared_norms[j];
        const float clamped =
            std::clamp(squared_norm, 1 / max_shortlist_squared_norm, max_shortlist_squared_norm);
        const float error_bound = is_cosine ? tolerance : tolerance * squared_norm;
        terms->scales[j] = is_cosine ? 1 / std::sqrt(squared_norm) : 2;
        terms->biases[j] = is_cosine ? 0 : -squared_norm;
        terms->error_bounds[j] = clamped == squared_norm ? error_bound : infinite_float;
    }
}

// Writes the upper bounds over `products`.
FISHERKIT_KERNEL void convert_products_to_bounds(float* products, const GalleryTerms* terms,
                                                 float probe_error_bound, float* lower_bounds) {
#pragma omp simd
    for (Index j = 0; j < tile_column_count; ++j) {
        const float error_bound = terms->error_bounds[j] + probe_error_bound;
        const float estimate = products[j] * terms->scales[j] + terms->biases[j];
        const float finite_estimate = error_bound < infinite_float ? estimate : 0;
        lower_bounds[j] = finite_estimate - error_bound;
        products[j] = finite_estimate + error_bound;
    }
}

// Contiguous float32 probes, of unit norm for cosines.
struct ShortlistProbes {
    ShortlistProbes(const ScoringConfig& config, const Embeddings& probes)
        : is_cosine(config.score_type == ScoreType::Cosine),
          tolerance(static_cast<float>(
              static_cast<double>(config.feature_count + shortlist_rounding_count) *
              float32_unit_roundoff)) {
        EmbeddingBlock block(config);
        const EmbeddingSpan rows = block.load(probes);
        std::vector<double> squared_norms(rows.size());
        compute_squared_norms(config, rows, squared_norms.data());
        values.resize(rows.size() * config.feature_count);
        for (Index i = 0; i < std::ssize(rows); ++i) {
            const double scale = is_cosine ? 1 / std::sqrt(squared_norms[i]) : 1;
            const auto* row = static_cast<const float*>(rows[i].values);
            std::transform(row, row + config.feature_count, &values[i * config.feature_count],
                           [&](float value) { return static_cast<float>(value * scale); });
            const double magnitude = is_cosine ? 0 : squared_norms[i];
            error_bounds.push_back(magnitude < max_shortlist_squared_norm
                                       ? tolerance * static_cast<float>(magnitude)
                                       : infinite_float);
        }
    }

    bool is_cosine;
    float tolerance;
    Buffer<float> values;
    std::vector<float> error_bounds;
};

struct ShortlistWorker {
    struct KeptPair {
        Index row;
        std::int32_t probe;
        float upper_bound;
    };

    ShortlistWorker(Index probe_count, Index k)
        : outputs(1 + probe_count), heaps(probe_count, std::vector(k, -infinite_float)) {}

    void filter_tile(const ShortlistProbes& probes, const MatrixView& gallery, Range tile) {
        visit_instruction_set([&]<class Isa> {
            Isa::template run<multiply_gallery_tile<Isa>>(std::span<const float>(probes.values),
                                                          &gallery, tile, outputs.data());
        });
        GalleryTerms terms;
        TileValues lower_bounds;
        dispatch_simd<compute_gallery_terms>(outputs[0].data(), probes.is_cosine, probes.tolerance,
                                             &terms);
        for (std::int32_t probe = 0; probe < std::ssize(heaps); ++probe) {
            float* upper_bounds = outputs[1 + probe].data();
            std::vector<float>& heap = heaps[probe];
            dispatch_simd<convert_products_to_bounds>(
                upper_bounds, &terms, probes.error_bounds[probe], lower_bounds.data());
            (compare(upper_bounds, heap.front()) & ColumnMask::from_range(0, tile.size))
                .for_each([&](Index j) {
                    if (upper_bounds[j] < heap.front()) return;
                    kept_pairs.push_back({tile.first + j, probe, upper_bounds[j]});
                    if (lower_bounds[j] <= heap.front()) return;
                    std::ranges::pop_heap(heap, std::greater());
                    heap.back() = lower_bounds[j];
                    std::ranges::push_heap(heap, std::greater());
                });
        }
    }

    CompareFunction compare = get_compare_function();
    std::vector<TileValues> outputs;
    std::vector<std::vector<float>> heaps;  // each probe's k highest lower bounds, the lowest first
    std::vector<KeptPair> kept_pairs;
};

std::vector<Index> merge_shortlists(std::span<const ShortlistWorker> workers, Index k) {
    std::vector<float> thresholds;
    for (std::size_t probe = 0; probe < workers.front().heaps.size(); ++probe) {
        std::vector<float> bounds;
        for (const ShortlistWorker& worker : workers) {
            bounds.insert(bounds.end(), worker.heaps[probe].begin(), worker.heaps[probe].end());
        }
        std::ranges::nth_element(bounds, bounds.end() - k);
        thresholds.push_back(bounds[bounds.size() - k]);
    }
    std::vector<Index> rows;
    for (const ShortlistWorker& worker : workers) {
        for (const auto& [row, probe, upper_bound] : worker.kept_pairs) {
            if (upper_bound >= thresholds[probe]) rows.push_back(row);
        }
    }
    std::ranges::sort(rows);
    rows.erase(std::ranges::unique(rows).begin(), rows.end());
    return rows;
}

bool is_shortlist_applicable(const ScoringConfig& config, const MatrixView& gallery,
                             Index probe_count) {
    return config.use_float32 && config.score_type != ScoreType::Product && !config.is_normalized &&
           is_readable_in_place(config, gallery) && gallery.rows >= min_shortlist_gallery_size &&
           probe_count > 0 && probe_count <= max_shortlist_probe_count &&
           config.feature_count >= min_shortlist_feature_count &&
           config.feature_count <= max_quantized_feature_count;
}

}  // namespace

std::vector<Index> select_shortlist(const Embeddings& gallery, const Embeddings& probes, Index k) {
    const ScoringConfig config(gallery, probes);
    const MatrixView& matrix = gallery.matrix;
    const Index probe_count = probes.matrix.rows;
    if (!is_shortlist_applicable(config, matrix, probe_count)) return {};
    const int thread_count = choose_thread_count(
        estimate_gemm_time<float>(count_operations(matrix.rows, matrix.cols, probe_count + 8)));
    const Index rows_per_worker = matrix.rows / thread_count;
    if (4 * max_kept_rows_per_k * k > rows_per_worker) return {};

    const ShortlistProbes scaled_probes(config, probes);
    const Index max_kept_count =
        probe_count * (max_kept_rows_per_k * k + rows_per_worker / rows_per_kept_row);
    std::vector<ShortlistWorker> workers(thread_count, ShortlistWorker(probe_count, k));
    std::atomic<bool> has_too_many = false;
    begin_pass(matrix.rows);
    parallel_for_blocks(matrix.rows, tile_column_count, thread_count, [&](Range tile, int worker) {
        if (has_too_many) return;
        workers[worker].filter_tile(scaled_probes, matrix, tile);
        if (std::ssize(workers[worker].kept_pairs) > max_kept_count) has_too_many = true;
        check_cancellation(tile.size);
    });
    return has_too_many ? std::vector<Index>() : merge_shortlists(workers, k);
}

}  // namespace fisherkit
