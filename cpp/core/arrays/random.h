#pragma once

#include <cstdint>

#include "system/compiler.h"
#include "system/types.h"

namespace fisherkit {

// SplitMix64 (Steele, Lea and Flood, 2014). Unlike the distributions of <random>, it generates the
// same sequence with every standard library.
class Random {
  public:
    explicit Random(std::uint64_t seed = 0) : state_(seed) {}

    std::uint64_t generate_bits() {
        std::uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
        bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
        bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
        return bits ^ (bits >> 31U);
    }

    Index generate_index(Index limit) {
        return static_cast<Index>(
            multiply_high(generate_bits(), static_cast<std::uint64_t>(limit)));
    }

    // Returns a value that is uniformly distributed in [-1, 1).
    double generate_signed_uniform() {
        return static_cast<double>(static_cast<std::int64_t>(generate_bits())) * 0x1p-63;
    }

  private:
    std::uint64_t state_;
};

}  // namespace fisherkit
