// The PCA step of LDA. Each of three algorithms centers the rows, and returns the class statistics
// in a reduced basis.
#pragma once

#include <limits>

#include "lda/chunked_scatter.h"
#include "lda/reduced_problem.h"
#include "linalg/deflated_pca.h"
#include "statistics/class_statistics.h"
#include "statistics/column_diagnostics.h"

namespace fisherkit {

inline constexpr Index all_dims = std::numeric_limits<Index>::max() / 2;

// Up to this many rows or columns, an exact method is fast and its matrices are small.
inline constexpr Index max_small_pca_size = 512;

// The directions that a reduction must keep.
struct Subspace {
    enum class Span : std::uint8_t {
        Principal,     // the leading `dims` principal directions
        Columns,       // all directions
        Standardized,  // all directions, of standardized columns
        Residuals,     // the same, where the within-class deviation exceeds `tolerance`
    };

    Span span = Span::Principal;
    Index dims = all_dims;
    double tolerance = 0;
    double min_standard_deviation = 0;  // see ColumnDiagnostics
    bool keeps_means = false;
};

struct Reduction {
    ReducedProblem problem;
    BackProjection back_project;  // may read the rows again
    ColumnDiagnostics columns;
    Matrix class_means;  // by class ID; empty unless Subspace::keeps_means
};

enum class PcaMethod : std::uint8_t { Scatter, Gram, Krylov };

// Returns the method with the lowest operation count. The dtype is ignored, so that float32 data
// uses the same method as the same values in float64.
PcaMethod choose_pca_method(Index row_count, Index column_count, Index class_count,
                            const Subspace& subspace);

// Checks the memory for the class_count x column_count matrices of a fit, of which
// `allocated_count` already exist.
void require_class_memory(Index class_count, Index column_count, const Subspace& subspace,
                          Index allocated_count = 0);

// Whether computing the class statistics adds little or no time to a fit.
bool is_scatter_cheap(const LabeledRows& data, const PresentClasses& classes,
                      const Subspace& subspace);

// Tall data: exact, from the columns x columns scatter.
Reduction reduce_by_scatter(const ClassStatistics& statistics, const PresentClasses& classes,
                            const Subspace& subspace);

// Wide data: exact, from the rows x rows Gram matrix. `read_columns`, if given, supplies the
// values.
Reduction reduce_by_gram(const LabeledRows& data, const PresentClasses& classes,
                         const Subspace& subspace, const ColumnReader& read_columns = nullptr);

// Many rows and columns: approximate, by block Krylov iteration. All overloads give the same
// result.
Reduction reduce_by_krylov(const LabeledRows& data, const PresentClasses& classes,
                           const Subspace& subspace);
Reduction reduce_by_krylov(const ChunkedRows& chunks, const PresentClasses& classes,
                           const Subspace& subspace);
Reduction reduce_by_krylov(const ClassStatistics& statistics, const PresentClasses& classes,
                           const Subspace& subspace);

// These use the method from `choose_pca_method`. Statistics have no rows, so the scatter method
// replaces the Gram method.
Reduction reduce_dimension(const ClassStatistics& statistics, const PresentClasses& classes,
                           const Subspace& subspace);
Reduction reduce_dimension(const LabeledRows& data, const PresentClasses& classes,
                           const Subspace& subspace, std::optional<PcaMethod> pca_method);
// Never uses the scatter method, for which the caller computes `ClassStatistics` in one pass.
Reduction reduce_dimension(const ChunkedRows& chunks, const PresentClasses& classes,
                           const Subspace& subspace);

// The Krylov basis has `block_count` blocks of `block_size` rows.
struct KrylovShape {
    KrylovShape(Index principal_dims, Index column_count);

    [[nodiscard]] Index basis_size() const { return block_count * block_size; }

    Index block_size;
    Index block_count;
};

}  // namespace fisherkit
