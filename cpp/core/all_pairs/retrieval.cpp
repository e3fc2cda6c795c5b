// Probes are evaluated in groups whose positives fit in a memory budget. For each group, one scan
// scores the positives exactly, and another counts the negatives between them. With one set, a pair
// within the group is scored once and counted for both of its rows.
#include "all_pairs/retrieval.h"

#include <algorithm>
#include <vector>

#include "system/threads.h"

namespace fisherkit {
namespace {

// The memory budget of a group. It grows with the gallery so that a group's work outweighs
// quantizing the gallery again, and so that one set with small classes is a single group.
constexpr Index min_retrieval_group_bytes = Index{1} << 22;
constexpr Index retrieval_group_bytes_per_gallery_row = 256;
constexpr Index retrieval_group_bytes_per_thread = Index{1} << 21;
// With two sets, the probes of a group are also copied and quantized.
constexpr Index retrieval_probe_bytes = Index{1} << 25;
constexpr Index min_retrieval_probe_count = 512;

// Sorts by class. The rows for which `is_mated` is false come last, as the class `class_count`.
ClassOrder sort_mated_first(LabeledEmbeddings labeled, const std::vector<bool>& is_mated) {
    const auto class_count = static_cast<ClassId>(is_mated.size());
    std::vector<ClassId> class_ids(labeled.embeddings.matrix.rows);
    for (Index row = 0; row < std::ssize(class_ids); ++row) {
        const ClassId class_id = labeled.class_ids[row];
        class_ids[row] = is_mated.at(class_id) ? class_id : class_count;
    }
    labeled.class_ids = class_ids.data();
    return {labeled, Index{class_count} + 1};
}

// Returns whether each class has at least `min_row_count` rows.
std::vector<bool> find_mated_classes(const LabeledEmbeddings& gallery, Index class_count,
                                     Index min_row_count) {
    std::vector<Index> row_counts(class_count);
    for (const ClassId class_id : std::span(gallery.class_ids, gallery.embeddings.matrix.rows)) {
        ++row_counts.at(class_id);
    }
    std::vector<bool> is_mated(class_count);
    for (Index i = 0; i < class_count; ++i) is_mated[i] = row_counts[i] >= min_row_count;
    return is_mated;
}

// Probes and columns are identified by their indices in class order.
class RetrievalEvaluator {
  public:
    RetrievalEvaluator(const RetrievalSet& gallery, const RetrievalSet& probes,
                       const std::vector<bool>& is_mated, PassFractions& progress)
        : gallery_(gallery),
          probes_(probes),
          progress_(progress),
          config_(gallery.labeled.embeddings, probes.labeled.embeddings),
          scaler_(config_, gallery.labeled.embeddings),
          gallery_order_(sort_mated_first(gallery.labeled, is_mated)),
          probe_order_(is_one_set() ? gallery_order_ : sort_mated_first(probes.labeled, is_mated)),
          mated_count_(probe_order_.get_class_range(static_cast<ClassId>(is_mated.size())).first),
          gallery_block_(config_),
          probe_block_(config_),
          columns_(ScanColumns::from_embeddings(gallery.labeled.embeddings,
                                                gallery_order_.row_indices)) {
        // Otherwise each tile is converted when it is scanned, which is cheap to repeat.
        if (is_one_set() || columns_.projection_nanoseconds > 0) {
            columns_ =
                ScanColumns::from_embeddings(columns_.load({0, columns_.count}, gallery_block_));
        }
    }

    void evaluate(std::span<ProbeMetrics> results) {
        std::ranges::fill(results, ProbeMetrics{});
        validate_unmated_probes();
        for (Index first = 0; first < mated_count_;) {
            const std::vector<Index> mate_counts = plan_group(first);
            const Range group{first, std::ssize(mate_counts)};
            PairScanner scanner(scaler_, load_probes(group), columns_);
            PositiveRanking ranking(scanner, mate_counts);
            score_positives(group, scanner, ranking);
            ranking.sort_positives();
            scan_negatives(group, scanner, ranking);
            for (const ProbeMetrics& metrics : ranking.compute_metrics()) {
                results[probe_order_.row_indices[first++]] = metrics;
            }
        }
    }

  private:
    [[nodiscard]] bool is_one_set() const { return &gallery_ == &probes_; }

    // The columns of the probe's class.
    [[nodiscard]] Range get_mate_range(Index probe) const {
        return gallery_order_.get_class_range(probe_order_.class_ids[probe]);
    }

    [[nodiscard]] bool is_excluded(Index probe, Index mate_column) const {
        if (gallery_.source_ids == nullptr) return is_one_set() && probe == mate_column;
        return probes_.source_ids[probe_order_.row_indices[probe]] ==
               gallery_.source_ids[gallery_order_.row_indices[mate_column]];
    }

    EmbeddingSpan load_probes(Range probes) {
        if (is_one_set()) return slice(gallery_block_.rows(), probes);
        return probe_block_.load(
            probes_.labeled.embeddings,
            std::span(probe_order_.row_indices).subspan(probes.first, probes.size));
    }

    // These are never scanned, but an invalid row must raise whatever its label is.
    void validate_unmated_probes() {
        parallel_for_blocks(
            std::ssize(probe_order_.row_indices) - mated_count_, get_max_group_size(), 1,
            [&](Range block, int) { load_probes({mated_count_ + block.first, block.size}); });
    }

    [[nodiscard]] Index get_max_group_size() const {
        return is_one_set() ? columns_.count
                            : std::max(retrieval_probe_bytes / config_.row_bytes(),
                                       min_retrieval_probe_count);
    }

    // Returns the number of mate columns of each probe in the group that starts at `first`.
    [[nodiscard]] std::vector<Index> plan_group(Index first) const {
        const int thread_count = get_thread_limit();
        const Index end = std::min(mated_count_, first + get_max_group_size());
        Index available_bytes = min_retrieval_group_bytes +
                                retrieval_group_bytes_per_gallery_row * columns_.count +
                                retrieval_group_bytes_per_thread * thread_count;
        std::vector<Index> mate_counts;
        for (Index probe = first; probe < end && available_bytes > 0; ++probe) {
            mate_counts.push_back(get_mate_range(probe).size);
            available_bytes -= PositiveRanking::count_bytes(mate_counts.back(), thread_count);
        }
        return mate_counts;
    }

    void score_positives(Range group, PairScanner& scanner, PositiveRanking& ranking) const {
        scanner.run([&](Index row) { return get_mate_range(group.first + row); },
                    [&](ScoreBoundsRow& bounds, int) {
                        const Index probe = group.first + bounds.row;
                        const Index first_mate = get_mate_range(probe).first;
                        const std::span<double> output = ranking.get_positive_scores(bounds.row);
                        const ColumnMask positives = bounds.valid_mask.filter([&](Index j) {
                            output[bounds.first_column + j - first_mate] = infinity;
                            return !is_excluded(probe, bounds.first_column + j);
                        });
                        const double* score = bounds.compute_exact_scores(positives).data();
                        positives.for_each([&](Index j) {
                            output[bounds.first_column + j - first_mate] = *score++;
                        });
                    });
    }

    void scan_negatives(Range group, PairScanner& scanner, PositiveRanking& ranking) {
        const Range mirrored_columns = is_one_set() ? group : Range{0, 0};
        // Runs a pass that makes up `fraction` of the group's pairs.
        const auto run_pass = [&](const PairScanner::ColumnRangeFunction& get_column_range,
                                  double fraction) {
            progress_.current =
                fraction * static_cast<double>(group.size) / static_cast<double>(mated_count_);
            scanner.run(get_column_range, [&](ScoreBoundsRow& bounds, int worker) {
                const ColumnMask negatives =
                    bounds.valid_mask -
                    bounds.select_columns(get_mate_range(group.first + bounds.row));
                ranking.count_negatives(bounds, negatives,
                                        negatives & bounds.select_columns(mirrored_columns),
                                        group.first, worker);
            });
            progress_ = {progress_.preceding + progress_.current, 0};
        };
        if (!is_one_set()) {
            run_pass([&](Index) { return Range{0, columns_.count}; }, 1);
            return;
        }
        const double left_fraction = static_cast<double>(2 * group.first) /
                                     static_cast<double>(2 * columns_.count - group.size);
        run_pass([&](Index) { return Range{0, group.first}; }, left_fraction);
        run_pass(
            [&](Index row) {
                const Index first = get_mate_range(group.first + row).end();
                return Range{first, columns_.count - first};
            },
            1 - left_fraction);
    }

    const RetrievalSet& gallery_;
    const RetrievalSet& probes_;
    PassFractions& progress_;
    ScoringConfig config_;
    EmbeddingScaler scaler_;
    ClassOrder gallery_order_;
    ClassOrder probe_order_;
    Index mated_count_;
    EmbeddingBlock gallery_block_;
    EmbeddingBlock probe_block_;
    ScanColumns columns_;
};

}  // namespace

void evaluate_retrieval(const RetrievalSet& gallery, const RetrievalSet* probes, Index class_count,
                        std::span<ProbeMetrics> results, PassFractions& progress) {
    const bool is_one_set = probes == nullptr;
    const std::vector<bool> is_mated =
        find_mated_classes(gallery.labeled, class_count, is_one_set ? 2 : 1);
    RetrievalEvaluator(gallery, is_one_set ? gallery : *probes, is_mated, progress)
        .evaluate(results);
}

}  // namespace fisherkit
