#include "lda/krylov_basis.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// Block Lanczos with full reorthogonalization, deflation by locking, and Cholesky QR. Notation: W
// is the within-class scatter, B the centered class means, D their weights, A = W + B' D B the
// total scatter, and V a block of basis rows.
class KrylovSpace {
  public:
    KrylovSpace(ScatterOperator& within, const Matrix& centered_means,
                const PresentClasses& classes, const ColumnDiagnostics& columns, KrylovShape shape,
                Matrix& basis)
        : within_(within),
          centered_means_(centered_means),
          classes_(classes),
          columns_(columns),
          shape_(shape),
          basis_(basis),
          projected_means_(allocate_matrix(shape.basis_size(), centered_means.rows())) {}

    // Dominant directions would make every block numerically rank-deficient. They are therefore
    // locked as the first rows of the basis, and the block restarts in their orthogonal complement.
    // Returns the number of locked directions.
    Index build_first_block(const Sketch& sketch) {
        Index count = sketch.rows();
        add_between_class_term(basis_.topRows(count),
                               sketch.apply<double>(centered_means_).transpose());
        do {
            const MatrixRef<double> block = basis_.middleRows(locked_count_, count);
            Matrix inner_products = compute_gram(rescale_block(block));
            if (are_eigenvalues_above(inner_products,
                                      krylov_rank_tolerance * inner_products.trace())) {
                extend_basis(
                    orthonormalize_block(block, std::move(inner_products), Vector::Zero(count)));
                break;
            }
            lock_dominant_directions(block, std::move(inner_products));
            count = shape_.block_size - locked_count_;
        } while (count > 0 && restart_block(count));
        return locked_count_;
    }

    // Returns the problem in the basis, without error bounds. T is the precision of the operator.
    template <class T>
    ReducedProblem build_remaining_blocks() {
        // A is block tridiagonal in this basis, but W is not, so the last block needs the products
        // of all earlier blocks.
        Matrix scatter = allocate_zeros(shape_.basis_size(), shape_.basis_size());
        const bool stores_products = within_.get_wide_factor() == nullptr;
        RowMajorMatrix<T> products = allocate_matrix<T>(
            stores_products ? shape_.basis_size() - shape_.block_size : 0, get_column_count());
        Index applied_count = 0;
        for (Index step = 1; step < shape_.block_count && size_ > applied_count; ++step) {
            const Index end = size_;
            const Range block{applied_count, end - applied_count};
            const auto product = basis_.middleRows(end, block.size);
            Matrix inner_products;
            if (stores_products) {
                within_.apply(basis_.middleRows(block.first, block.size), product);
                convert_rows<T>(products.middleRows(block.first, block.size), product);
                inner_products = multiply_matrices(product, basis_.topRows(end).transpose());
                scatter.block(block.first, 0, block.size, end) = inner_products;
            } else {
                apply_wide_factor(block, product, scatter);
                // Dominant directions add rounding error to `product`, which only its own inner
                // products remove.
                inner_products = locked_count_ > 0
                                     ? multiply_matrices(product, basis_.topRows(end).transpose())
                                     : Matrix(scatter.block(block.first, 0, block.size, end));
            }
            const Index first = std::max(applied_count, locked_count_);
            if (first > applied_count) {
                basis_.middleRows(end, end - first) = product.bottomRows(end - first).eval();
            }
            add_block(projected_means_.middleRows(first, end - first),
                      inner_products.bottomRows(end - first));
            applied_count = end;
        }
        if (const Index count = size_ - applied_count; count > 0 && !stores_products) {
            apply_wide_factor({applied_count, count}, basis_.topRows(0), scatter);
        } else if (count > 0) {
            const auto last = basis_.middleRows(applied_count, count);
            RowMajorMatrix<T> inner_products(count, applied_count);
            if constexpr (std::is_same_v<T, float>) {
                gemm<T>(inner_products, convert_matrix<T>(last),
                        products.topRows(applied_count).transpose());
            } else {
                gemm<T>(inner_products, last, products.topRows(applied_count).transpose());
            }
            products = {};
            scatter.block(applied_count, 0, count, applied_count) =
                inner_products.template cast<double>();
            scatter.block(applied_count, applied_count, count, count) = within_.project(last);
        }
        scatter.conservativeResize(size_, size_);
        symmetrize(scatter);
        return {std::move(scatter),
                evaluate_expression(projected_means_.topRows(size_).transpose())};
    }

  private:
    [[nodiscard]] double get_max_growth() const {
        return within_.uses_float32() ? max_float32_cholesky_qr_growth
                                      : max_float64_cholesky_qr_growth;
    }

    [[nodiscard]] Index get_column_count() const { return basis_.cols(); }

    // For the `block` V of the basis, writes V W to `product` unless that has no rows, and writes
    // V W basis' to `scatter`, up to the end of the block.
    void apply_wide_factor(Range block, MatrixRef<double> product, Matrix& scatter) {
        Matrix coordinates = within_.get_wide_factor()->apply_factor(
            basis_.middleRows(block.first, block.size), product);
        Index first = 0;
        for (const Matrix& earlier : block_coordinates_) {
            gemm<double>(scatter.block(block.first, first, block.size, earlier.cols()),
                         coordinates.transpose(), earlier);
            first += earlier.cols();
        }
        scatter.block(first, first, block.size, block.size) = compute_gram(coordinates.transpose());
        block_coordinates_.push_back(std::move(coordinates));
    }

    // Scales `products` in place so that their squares neither overflow nor underflow.
    MatrixRef<double> rescale_block(MatrixRef<double> products, double* factor = nullptr) {
        if (locked_count_ == 0 && is_in_float32_range(columns_.norms.squaredNorm())) {
            return products;
        }
        const double max_magnitude = products.cwiseAbs().maxCoeff();
        if (max_magnitude > 0) products /= max_magnitude;
        if (max_magnitude > 0 && factor != nullptr) *factor = 1 / max_magnitude;
        return products;
    }

    // Converts V W to V A in place, given V B'. Returns V B' D.
    Matrix add_between_class_term(MatrixRef<double> product, Matrix mean_coordinates) {
        mean_coordinates = mean_coordinates * classes_.weights.asDiagonal();
        gemm<double>(product, mean_coordinates, centered_means_, AccumulateMode::Add);
        return mean_coordinates;
    }

    // Each projection leaves about 1e-15 of the removed component, which may exceed low-variance
    // columns. So it runs 1 + ceil(decades / 15) times, where `decades` is the log10 of the ratio
    // of the largest column variance to the smallest.
    void project_out_locked(MatrixRef<double> rows) const {
        const auto norms = columns_.norms(columns_.varying_columns);
        const double decades = 2 * (std::log10(norms.maxCoeff()) - std::log10(norms.minCoeff()));
        for (int round = -2; locked_count_ > 0 && 15 * round < decades - 15; ++round) {
            project_out(rows, basis_.topRows(locked_count_));
        }
    }

    // Zeroes the columns of a deflated V A that are below their error bounds. `sum_of_squares` is
    // the trace of V A V'. Large collinear columns leave rounding error outside the locked span,
    // which would give weight to directions without variance.
    void zero_insignificant_columns(MatrixRef<double> product, double sum_of_squares) const {
        if (locked_count_ == 0) return;
        const RowVector error_bounds = within_.compute_error_bounds(columns_).cwiseMin(
            columns_.error_bounds + scatter_factor_tolerance * columns_.norms);
        const RowVector norms = product.colwise().stableNorm();
        for (Index j = 0; j < get_column_count(); ++j) {
            if (!(norms[j] > error_bounds[j] * std::sqrt(std::abs(sum_of_squares)))) {
                product.col(j).setZero();
            }
        }
        project_out_locked(product);
    }

    void lock_dominant_directions(MatrixRef<double> block, Matrix inner_products) {
        Eigenpairs pairs = compute_leading_eigenpairs(std::move(inner_products), block.rows());
        pairs.truncate(pairs.count_above(std::max(0.0, krylov_locking_ratio * pairs.values[0])));
        if (pairs.values.size() == 0) throw NonFiniteError();
        MatrixRef<double> dominant = block.topRows(pairs.values.size());
        dominant = multiply_matrices(pairs.vectors, block).rowwise().normalized();
        project_out_locked(dominant);
        orthonormalize(dominant);
        extend_basis(dominant.rows());
        locked_count_ = size_;
    }

    // Writes V A after the locked rows, for `count` random directions V orthogonal to those.
    // Returns false if the deflated A is only rounding error.
    bool restart_block(Index count) {
        // The probes scale each column by its reciprocal error bound, so that they detect
        // significant variance in a column of any scale.
        constexpr Index probe_count = 4;
        if (locked_count_ >= std::ssize(columns_.varying_columns)) return false;
        const RowVector error_bounds = within_.compute_error_bounds(columns_).cwiseMax(
            krylov_restart_margin * columns_.error_bounds);
        Matrix directions =
            make_random_matrix(count + probe_count, get_column_count(), locked_count_);
        directions.bottomRows(probe_count).array().rowwise() /= error_bounds.array();
        directions.bottomRows(probe_count) *= error_bounds.minCoeff();
        project_out_locked(directions);

        MatrixRef<double> product = basis_.middleRows(locked_count_, count + probe_count);
        within_.apply(directions, product);
        add_between_class_term(product, multiply_matrices(directions, centered_means_.transpose()));
        project_out_locked(product);
        zero_insignificant_columns(
            product.topRows(count),
            product.topRows(count).cwiseProduct(directions.topRows(count)).sum());
        const auto probes =
            directions.bottomRows(probe_count)(Eigen::indexing::all, columns_.varying_columns)
                .array();
        const double probe_sum_of_squares =
            product.bottomRows(probe_count).cwiseProduct(directions.bottomRows(probe_count)).sum();
        return probe_sum_of_squares >
                   (probes.rowwise() * error_bounds(columns_.varying_columns).array())
                       .square()
                       .sum() &&
               !product.topRows(count).isZero(0);
    }

    // On entry, the rows after the basis hold V W. Given V B' and V W basis', orthogonalizes V A
    // against the basis and appends it.
    void add_block(Matrix mean_coordinates, Matrix inner_products) {
        if (mean_coordinates.rows() == 0) return;
        const MatrixRef<double> product = basis_.middleRows(size_, mean_coordinates.rows());
        mean_coordinates = add_between_class_term(product, std::move(mean_coordinates));
        gemm<double>(inner_products, mean_coordinates, projected_means_.topRows(size_).transpose(),
                     AccumulateMode::Add);
        gemm<double>(product, inner_products, basis_.topRows(size_), AccumulateMode::Subtract);
        project_out_locked(product);
        zero_insignificant_columns(product,
                                   inner_products.rightCols(mean_coordinates.rows()).trace());
        inner_products.leftCols(locked_count_).setZero();
        double factor = 1;
        Matrix gram = compute_gram(rescale_block(product, &factor));
        extend_basis(orthonormalize_block(product, std::move(gram),
                                          (factor * inner_products).rowwise().squaredNorm()));
    }

    // Cholesky QR of rows whose orthogonalization removed `removed_squared_norms`. Returns the
    // rank. The growth factor is the sum over the rows of their squared norm before that
    // orthogonalization times their diagonal element of the inverse of `inner_products`.
    Index orthonormalize_block(MatrixRef<double> block, Matrix inner_products,
                               const Vector& removed_squared_norms) {
        if (const std::optional<Matrix> inverse_factor =
                compute_inverse_cholesky(inner_products, 0)) {
            const RowVector inverse_diagonal = inverse_factor->colwise().squaredNorm();
            const double block_growth = inverse_diagonal.dot(inner_products.diagonal());
            const double growth = block_growth + inverse_diagonal.dot(removed_squared_norms);
            if (growth < get_max_growth()) {
                trmm(block, *inverse_factor);
                // Later blocks amplify this block's loss of orthogonality.
                const bool is_last = size_ + block.rows() > shape_.basis_size() - shape_.block_size;
                if (!within_.uses_float32() && !is_last &&
                    block_growth * std::sqrt(growth) > get_max_growth()) {
                    orthonormalize(block);
                }
                return block.rows();
            }
        }
        // Shifted Cholesky QR: the shift makes the first factorization succeed at any condition
        // number.
        inner_products.diagonal().array() += rank_tolerance * inner_products.trace();
        const std::optional<Matrix> shifted_inverse =
            compute_inverse_cholesky(std::move(inner_products), 0);
        if (!shifted_inverse) return 0;
        trmm(block, *shifted_inverse);
        project_out(block, basis_.topRows(size_));
        const Matrix whitener =
            compute_truncated_whitener(compute_gram(block), krylov_breakdown_tolerance);
        if (whitener.rows() == block.rows() && whitener.isLowerTriangular(0)) {
            trmm(block, whitener);
            return block.rows();
        }
        const Matrix orthonormal_rows = multiply_matrices(whitener, block);
        convert_rows<double>(block.topRows(orthonormal_rows.rows()), orthonormal_rows);
        return orthonormal_rows.rows();
    }

    // Appends the `count` rows that follow the basis.
    void extend_basis(Index count) {
        gemm<double>(projected_means_.middleRows(size_, count), basis_.middleRows(size_, count),
                     centered_means_.transpose());
        size_ += count;
    }

    ScatterOperator& within_;
    const Matrix& centered_means_;
    const PresentClasses& classes_;
    const ColumnDiagnostics& columns_;
    KrylovShape shape_;
    Matrix& basis_;
    Index size_ = 0;
    Index locked_count_ = 0;
    Matrix projected_means_;                 // basis B'
    std::vector<Matrix> block_coordinates_;  // R V' for each block, if W = R'R has a wide factor
};

}  // namespace

std::optional<ReducedProblem> build_krylov_basis(ScatterOperator& within, const Sketch& sketch,
                                                 const Matrix& centered_means,
                                                 const PresentClasses& classes,
                                                 const ColumnDiagnostics& columns,
                                                 KrylovShape shape, Matrix& basis) {
    KrylovSpace space(within, centered_means, classes, columns, shape, basis);
    if (space.build_first_block(sketch) > 0 && within.is_explicit_matrix()) return std::nullopt;
    return within.uses_float32() ? space.build_remaining_blocks<float>()
                                 : space.build_remaining_blocks<double>();
}

}  // namespace fisherkit
