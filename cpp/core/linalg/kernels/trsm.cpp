// Forward substitution on several rows at once, with one row in each lane.
#include <algorithm>
#include <array>

#include "linalg/kernels/kernels.h"
#include "simd/dispatch.h"
#include "system/memory.h"

namespace fisherkit::kernels {
namespace {

constexpr int trsm_vector_count = 4;

// `columns` is scratch memory for the transpose of one block of rows.
template <class Isa>
FISHERKIT_KERNEL void substitute_forward(OutputMatrixRef<double> rows, InputMatrixRef<double> lower,
                                         double* columns) {
    using Vector = simd::Vector<Isa, double>;
    constexpr Index lanes = simd::lane_count<Isa, double>;
    constexpr Index block_size = trsm_vector_count * lanes;
    for (Index first = 0; first < rows.rows; first += block_size) {
        const Index count = std::min(block_size, rows.rows - first);
        if (count < block_size) std::fill_n(columns, block_size * rows.cols, 0);
        for (Index i = 0; i < count; ++i) {
            for (Index j = 0; j < rows.cols; ++j)
                columns[j * block_size + i] = rows.row(first + i)[j];
        }
        for (Index j = 0; j < rows.cols; ++j) {
            const double* coefficients = lower.data + j * lower.stride;
            std::array<Vector, trsm_vector_count> residuals;
            simd::unroll<trsm_vector_count>([&](int v) FISHERKIT_INLINED {
                simd::load(residuals[v], columns + j * block_size + v * lanes);
            });
            Vector factor;
            for (Index k = 0; k < j; ++k) {
                Isa::broadcast(factor, -coefficients[k]);
                simd::unroll<trsm_vector_count>([&](int v) FISHERKIT_INLINED {
                    Vector solved;
                    simd::load(solved, columns + k * block_size + v * lanes);
                    Isa::multiply_add(residuals[v], factor, solved);
                });
            }
            Isa::broadcast(factor, coefficients[j]);
            simd::unroll<trsm_vector_count>([&](int v) FISHERKIT_INLINED {
                residuals[v] /= factor;
                simd::store(columns + j * block_size + v * lanes, residuals[v]);
            });
        }
        for (Index i = 0; i < count; ++i) {
            for (Index j = 0; j < rows.cols; ++j)
                rows.row(first + i)[j] = columns[j * block_size + i];
        }
    }
}

}  // namespace

void trsm(OutputMatrixRef<double> rows, InputMatrixRef<double> lower) {
    visit_instruction_set([&]<class Isa> {
        Buffer<double> columns(trsm_vector_count * simd::lane_count<Isa, double> * rows.cols);
        Isa::template run<substitute_forward<Isa>>(rows, lower, columns.data());
    });
}

}  // namespace fisherkit::kernels
