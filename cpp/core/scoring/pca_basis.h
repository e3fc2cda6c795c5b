// Reduces scaled rows to their leading PCA coordinates and the norm of the rest, for the filter.
//
// The bound. Let U have m orthonormal rows, p = U x and t = |x - U'p|, so t^2 = |x|^2 - |p|^2. The
// residuals are orthogonal to the rows of U, so by the Cauchy-Schwarz inequality
//     |x.y - p_x.p_y| <= t_x t_y.                                                              (1)
// This holds for every U: the sample affects only how small t is.
//
// Rounding. The stored basis Q is float32, with d columns, and is only nearly orthonormal. Let
// delta >= |QQ' - I| in the spectral norm; it is measured on Q, and holds for any leading m rows
// too. In the polar decomposition Q = S U, each eigenvalue s of S has |s - 1| <= |s^2 - 1| <=
// delta, so |Qx - p| <= delta |x|. A float32 dot product of x with a row q of Q, in any order, has
// an error of at most gamma |q| |x|, where gamma = d u / (1 - d u), u = 2^-24 and |q| <= 1 + delta
// (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1). The computed coordinates c
// thus have
//     |c - p| <= eps |x|,    eps = delta + gamma sqrt(m) (1 + delta).
// With eta = 2 eps + eps^2, |p| <= |x| and the AM-GM inequality, it follows that
//     |c_x.c_y - p_x.p_y| <= eta |x| |y| <= eta (|x|^2 + |y|^2) / 2,                           (2)
//     t^2 <= |x|^2 - |c|^2 + eta |x|^2 =: T^2,                                                 (3)
// where (3) is (2) with y = x. Together,
//     |x.y - c_x.c_y| <= T_x T_y + eta |x|^2 / 2 + eta |y|^2 / 2.
//
// Underflow adds an absolute error a < d sqrt(m) 2^-125 to c. Its products with |x| are at most
// u |x|^2 + a^2 / u. The first term is in `rotation_bound_tolerance`, and the second is far below
// 1 / max_surrogate_score, which is added both to T^2 and to each row's error bound.
#pragma once

#include <optional>
#include <vector>

#include "scoring/embedding_scaler.h"

namespace fisherkit {

// Beyond this, the rounding term eta exceeds 2%.
inline constexpr Index max_pca_feature_count = 4096;

struct ReducedRowInfo {
    ScaledRowInfo scaled;            // of the whole row
    double squared_coordinate_norm;  // |c|^2
    double residual_norm;            // T
    double rotation_error;           // eta |x|^2 / 2, and the rounding of T_x T_y in a bound
};

// The uncentered second moment of a sample of scaled rows. Each row is normalized first, so that
// outliers do not dominate.
class PcaSample {
  public:
    explicit PcaSample(const EmbeddingScaler& scaler);

    // With this many rows, the residual variance is within about 5% of the population's.
    static constexpr Index choose_row_count(Index feature_count) { return 8 * feature_count; }

    void add_row(const EmbeddingRef& row);
    // Returns the symmetric matrix with a unit trace, or zeros if every row was zero.
    std::vector<double> compute_second_moment();
    [[nodiscard]] Index get_feature_count() const { return feature_count_; }
    [[nodiscard]] Index get_row_count() const { return row_count_; }

  private:
    void flush_batch();

    const EmbeddingScaler& scaler_;
    Index feature_count_;
    Index row_count_ = 0;
    std::vector<float> batch_;
    std::vector<float> lower_triangle_;
};

class PcaBasis {
  public:
    // Estimates `direction_count` principal directions, of which at least `min_coordinate_count`
    // will be used. With `rejects_isotropic`, returns none if the sample's spectrum is too flat.
    static std::optional<PcaBasis> estimate(PcaSample& sample, Index min_coordinate_count,
                                            Index direction_count, bool rejects_isotropic);

    // Writes `coordinate_count` contiguous coordinates, and one ReducedRowInfo, per row.
    void reduce_rows(const EmbeddingScaler& scaler, EmbeddingSpan rows, Index coordinate_count,
                     float* coordinates, ReducedRowInfo* infos) const;

  private:
    PcaBasis() = default;

    Index direction_count_ = 0;
    std::vector<float> transposed_basis_;  // Q', row-major
    double orthogonality_error_ = 0;       // delta
};

// Which coordinates the filter multiplies: the leading ones in `basis`, or all if it is null.
struct PcaReduction {
    const PcaBasis* basis = nullptr;
    Index coordinate_count = 0;
};

}  // namespace fisherkit
