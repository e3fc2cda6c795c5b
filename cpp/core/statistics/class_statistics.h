#pragma once

#include "statistics/residuals.h"
#include "statistics/robust_statistics.h"
#include "statistics/scatter_accumulator.h"

namespace fisherkit {

// The sufficient statistics of LDA and PLDA: class weights, class means and within-class scatter.
// All operations have the strong exception guarantee.
class ClassStatistics {
  public:
    // The scatter is cross_product + factor' factor. `factor` is empty for well-conditioned data.
    // From the first batch whose cross product would lose variance to rounding, it is updated by
    // QR.
    struct Scatter {
        Matrix cross_product;  // the lower triangle
        Matrix factor;
    };

    explicit ClassStatistics(Index feature_count);
    ClassStatistics(ClassMeans class_means, Scatter scatter,
                    RobustColumnStatistics robust_statistics, Index row_count);
    // From an externally estimated scatter, of which the lower triangle is read.
    ClassStatistics(ClassMeans class_means, const Matrix& scatter, Index row_count);

    void add(const LabeledRows& samples);

    // `class_ids` maps each class of `other` to a class ID of this object, below `class_count`.
    void merge(const ClassStatistics& other, const ClassId* class_ids, Index class_count);

    [[nodiscard]] Index feature_count() const { return class_means_.feature_count(); }
    [[nodiscard]] Index row_count() const { return row_count_; }
    [[nodiscard]] const ClassMeans& class_means() const { return class_means_; }
    [[nodiscard]] const Scatter& scatter() const { return scatter_; }
    [[nodiscard]] const RobustColumnStatistics& robust_statistics() const {
        return robust_statistics_;
    }

    // Fills both triangles.
    [[nodiscard]] Matrix compute_within_scatter() const;
    // Returns R such that R'R is the within-class scatter, without squaring `factor`.
    [[nodiscard]] Matrix compute_within_factor() const;

  private:
    // Sets the scatter to `previous_scatter` plus that of `samples`, which represent `row_count`
    // rows.
    template <class T>
    void accumulate(const Scatter& previous_scatter, const LabeledRows& samples,
                    const RobustColumnStatistics& robust_statistics, Index row_count);
    // Updates `robust_statistics_` and `row_count_` after `accumulate`.
    void record_batch(const RobustColumnStatistics& robust_statistics, Index row_count,
                      double previous_weight);

    ClassMeans class_means_;
    Scatter scatter_;
    RobustColumnStatistics
        robust_statistics_;  // of the last batch that at least doubled `row_count_`
    Index row_count_ = 0;
    MixedPrecisionState precision_state_;
    Vector checked_diagonal_;  // of `cross_product` when last proven of full rank, or empty
};

// Whether the problem is large enough for float32 products to save significant time.
bool should_use_float32(double multiplication_count);

}  // namespace fisherkit
