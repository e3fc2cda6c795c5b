// Computes features and biases whose ScoreType::Product score is PLDA's log-likelihood ratio.
//
// For the mean e of n enrollment rows and a test row t, both transformed, that ratio is the sum of
//     c e t - c g(n) e^2 / 2 - c g(1) t^2 / 2 + log(1 + c psi) / 2
// over the dimensions, where g(n) = n psi / (n psi + 1) and c = n psi / ((n + 1) psi + 1).
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "arrays/array_view.h"
#include "linalg/matrix.h"
#include "plda/plda.h"

namespace fisherkit {

enum class PldaRole : std::uint8_t {
    Symmetric,   // n = 1: both operands have the features sqrt(c) e
    Enrollment,  // any n: the features are c e and -c g(1) / 2
    Test,        // paired with Enrollment: the features are t and t^2
};

struct PldaInput {
    MatrixView matrix;
    std::string name;
    std::span<const Index> used_indices;  // in ascending order
    PldaRole role;
    const double* counts;  // n for each row if the role is Enrollment, else null
    bool normalize_length;
};

// A model's map from rows to features and biases, laid out for the exact kernel.
class PldaProjection {
  public:
    PldaProjection(const Plda& model, bool normalize_length, PldaRole role = PldaRole::Symmetric);
    ~PldaProjection();
    PldaProjection(const PldaProjection&) = delete;
    PldaProjection& operator=(const PldaProjection&) = delete;

    [[nodiscard]] Index get_feature_count() const;
    [[nodiscard]] double estimate_row_nanoseconds() const;

    // Writes row `rows[i]` at index i of `features` and `biases`. Returns the index of the first
    // row that equals the model's mean and so cannot be normalized, or `matrix.rows`. Thread-safe.
    Index project_rows(const MatrixView& matrix, std::span<const Index> rows, double* features,
                       double* biases) const;

  private:
    friend class PldaWorker;
    struct Parameters;
    std::unique_ptr<const Parameters> parameters_;
};

// Returns the error message for such a row of the argument `name`.
std::string describe_row_at_mean(const std::string& name, Index row);

// Writes the features and the bias of each row in `input.used_indices`. They depend only on that
// row, and are non-finite if the row is.
void prepare_plda_rows(const Plda& model, const PldaInput& input, MatrixRef<double> features,
                       double* biases);

}  // namespace fisherkit
