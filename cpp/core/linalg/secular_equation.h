// The eigenproblem of diag(d) + z z', where d is strictly decreasing and z has no zeros.
#pragma once

#include <stdexcept>
#include <vector>

#include "system/types.h"

namespace fisherkit {

struct ConvergenceError : std::runtime_error {
    ConvergenceError() : std::runtime_error("the eigensolver did not converge") {}
};

class SecularEquation {
  public:
    SecularEquation(std::vector<double> d, std::vector<double> z);

    // Index 0 is the largest.
    [[nodiscard]] double get_eigenvalue(Index index) const {
        return origins_[index] + offsets_[index];
    }
    void write_eigenvector(Index index, double* vector) const;

  private:
    void find_root(Index index);

    std::vector<double> poles_;
    std::vector<double> z_;
    // Each eigenvalue is stored relative to its nearest pole, so that its distance from every pole
    // has a small relative error.
    std::vector<double> origins_;
    std::vector<double> offsets_;
};

}  // namespace fisherkit
