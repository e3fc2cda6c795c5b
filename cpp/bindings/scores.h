#pragma once

#include <variant>

#include "common.h"
#include "metrics/sorted_scores.h"

namespace fisherkit::bindings {

// Immutable after construction, so concurrent reads are safe.
struct SortedScoresHandle {
    std::variant<SortedScores<float>, SortedScores<double>> scores;

    // Calls visitor(scores) without the GIL.
    template <class Visitor>
    auto run(Visitor visitor) const {  // NOLINT(modernize-use-nodiscard): it may return void
        return run_without_gil([&] { return std::visit(visitor, scores); });
    }
};

}  // namespace fisherkit::bindings
