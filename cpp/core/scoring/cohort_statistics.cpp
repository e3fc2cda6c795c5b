#include "scoring/cohort_statistics.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

#include "scoring/cohort_worker.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Limits on the rows that are multiplied with each cohort tile while it is in cache, and on the
// size of their filter values.
constexpr Index max_cohort_task_rows = 24 * microkernel_row_count;
constexpr Index max_cohort_task_bytes = 1 << 22;

// Approximate single-core times: what int8 saves over float32 per multiplication, and what each
// additional candidate costs.
constexpr double int8_saving_nanoseconds = 0.011;
constexpr double candidate_nanoseconds = 5;
constexpr double float32_candidate_nanoseconds_per_feature = 0.035;
constexpr double exact_candidate_nanoseconds_per_feature = 0.09;

// Decides from the number of candidates that the int8 filter leaves for a few of the cohort's rows.
bool is_int8_filter_faster(const Cohort& cohort) {
    std::array<EmbeddingRef, microkernel_row_count> sample;
    for (Index i = 0; i < microkernel_row_count; ++i) {
        sample[i] = cohort.rows[i * cohort.size() / microkernel_row_count];
    }
    const double additional_count =
        static_cast<double>(CohortWorker(cohort).filter_rows(sample)) / microkernel_row_count -
        static_cast<double>(cohort.top);
    const auto feature_count = static_cast<double>(cohort.scaler.config().feature_count);
    const double nanoseconds_per_feature = cohort.refinement == CohortRefinement::Float32
                                               ? float32_candidate_nanoseconds_per_feature
                                               : exact_candidate_nanoseconds_per_feature;
    return additional_count * (candidate_nanoseconds + nanoseconds_per_feature * feature_count) <
           int8_saving_nanoseconds * feature_count * static_cast<double>(cohort.size());
}

}  // namespace

std::unique_ptr<Cohort> prepare_cohort(const ScoringConfig& config, const Embeddings& embeddings,
                                       Index top) {
    auto cohort = std::make_unique<Cohort>(config, embeddings, top);
    if (config.feature_count > max_quantized_feature_count) return cohort;
    if (cohort->may_use_int8()) {
        cohort->quantize(Int8);
        if (cohort->precision == Exact || is_int8_filter_faster(*cohort)) return cohort;
    }
    if (cohort->has_small_top() || config.use_float32) cohort->quantize(Float32);
    return cohort;
}

void compute_cohort_statistics(const Embeddings& embeddings, std::span<const Index> row_indices,
                               const Cohort& cohort, double* means, double* standard_deviations) {
    const ScoringConfig& config = cohort.scaler.config();
    const Index count = std::ssize(row_indices);
    const int thread_count =
        choose_thread_count(static_cast<double>(count * cohort.size()) *
                            (1 + 0.01 * static_cast<double>(config.feature_count)));
    const Index max_task_rows =
        std::min({max_cohort_task_bytes / (cohort.size() * Index{sizeof(float)}),
                  ceil_div(count, thread_count), max_cohort_task_rows});
    const Index rows_per_task =
        std::max<Index>(max_task_rows / microkernel_row_count, 1) * microkernel_row_count;
    std::vector<std::unique_ptr<CohortWorker>> workers(thread_count);
    begin_pass(count);
    parallel_for_blocks(count, rows_per_task, thread_count, [&](Range task, int worker) {
        if (!workers[worker]) workers[worker] = std::make_unique<CohortWorker>(cohort);
        const auto task_indices = row_indices.subspan(task.first, task.size);
        std::array<ScoreMoments, max_cohort_task_rows> moments;
        EmbeddingBlock block(config, EmbeddingBlock::Unchecked);
        workers[worker]->compute_moments(block.load(embeddings, task_indices), moments.data());
        for (Index i = 0; i < task.size; ++i) {
            means[task_indices[i]] = moments[i].mean;
            standard_deviations[task_indices[i]] = moments[i].standard_deviation;
        }
        check_cancellation(task.size);
    });
    for (const Index row : row_indices) {
        const double min_deviation = cohort.deviation_floor.compute_floor(means[row]);
        if (standard_deviations[row] > min_deviation && standard_deviations[row] < infinity) {
            continue;
        }
        validate_embedding(embeddings, row);
        if (standard_deviations[row] > min_deviation) throw NonFiniteError();
        throw std::invalid_argument(
            "the top " + std::to_string(cohort.top) + " cohort scores of row " +
            std::to_string(row) + " of " + embeddings.name +
            " are equal up to rounding, so AsNorm cannot divide by their standard deviation. "
            "Increase top, or add distinct rows to cohort");
    }
}

}  // namespace fisherkit
