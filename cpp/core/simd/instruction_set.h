// Run-time detection of the CPU's instruction sets.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace fisherkit {

enum class SimdLevel : std::uint8_t { Baseline, Avx2, Avx512 };

struct InstructionSet {
    std::string_view name;
    SimdLevel level;
    bool has_int8_dot;  // VNNI, or Arm's dot product
};

// The instruction sets that this CPU supports, the fastest last.
std::span<const InstructionSet> list_instruction_sets();

// The instruction set that kernels use: the fastest, unless set_instruction_set chose another.
const InstructionSet& get_instruction_set();

// Lets tests and benchmarks run every variant of a kernel. Call it while no computation runs.
void set_instruction_set(std::string_view name);

}  // namespace fisherkit
