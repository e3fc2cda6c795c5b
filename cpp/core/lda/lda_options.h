// The conventions in which dlib's LDA and scikit-learn's differ.
#pragma once

#include <functional>

#include "lda/pca.h"
#include "lda/shrinkage.h"

namespace fisherkit {

// Returns rows T with T S T' = I, for the within-class scatter S of the reduction, which it may
// modify. The last argument is the effective sample count.
using Whitening = std::function<Matrix(Reduction&, const PresentClasses&, double)>;

// As in dlib: if S is singular, its singular values are raised to 1e-5 of the largest.
Whitening make_floored_whitening(Shrinkage shrinkage);

// As in scikit-learn: S is divided by the total weight, and directions of the standardized columns
// whose standard deviation does not exceed `tolerance` are dropped.
Whitening make_truncated_whitening(Shrinkage shrinkage, double tolerance);

// Converts the centered class means, in place, to rows R with R'R the between-class scatter.
using ClassWeighting = std::function<void(Matrix&, const PresentClasses&)>;

// As in dlib: every class has weight 1, and the center is the mean of all rows.
ClassWeighting make_equal_weighting();

// As in scikit-learn: classes are weighted by `priors`, which is indexed by class ID.
ClassWeighting make_prior_weighting(Vector priors);

struct LdaOptions {
    Index dims;  // the maximum number of directions
    Subspace subspace;
    Whitening whiten;
    ClassWeighting weight_classes;
};

// `min_deviation` is `min_standard_deviation<T>` for the result's type T.
LdaOptions make_dlib_options(Index class_count, Index lda_dims, Index extra_pca_dims,
                             Shrinkage shrinkage, double min_deviation);

// `pca_dims` is all_dims for no PCA.
LdaOptions make_sklearn_options(Vector priors, Index pca_dims, double tolerance,
                                Shrinkage shrinkage, double min_deviation);

}  // namespace fisherkit
