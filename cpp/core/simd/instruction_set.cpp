#include "simd/instruction_set.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace fisherkit {
namespace {

#ifdef __x86_64__
// Executes CPUID directly, because __builtin_cpu_supports reports no features when linked by zig.
struct Cpuid {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;

    Cpuid(unsigned leaf, unsigned subleaf) {
        __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
    }
};

bool has_bits(unsigned features, unsigned required) { return (features & required) == required; }

// Reads XCR0: the registers that the operating system saves on a context switch. Requires OSXSAVE.
unsigned read_saved_registers() {
    unsigned low = 0;
    asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
}
constexpr unsigned avx_registers = 0x06;
constexpr unsigned avx512_registers = 0xe6;
#endif

std::vector<InstructionSet> detect_instruction_sets() {
    std::vector<InstructionSet> sets{{"baseline", SimdLevel::Baseline, false}};
#ifdef __x86_64__
    sets.insert(sets.begin(), {"baseline-int8", SimdLevel::Baseline, true});
    const Cpuid basic(1, 0);
    const Cpuid extended(7, 0);
    if (!has_bits(basic.ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT) ||
        !has_bits(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2) ||
        !has_bits(read_saved_registers(), avx_registers)) {
        return sets;
    }
    sets.push_back({"avx2", SimdLevel::Avx2, false});
    if (extended.eax >= 1 && has_bits(Cpuid(7, 1).eax, bit_AVXVNNI)) {
        sets.push_back({"avx2-vnni", SimdLevel::Avx2, true});
    }
    if (has_bits(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
        has_bits(read_saved_registers(), avx512_registers)) {
        sets.push_back({"avx512", SimdLevel::Avx512, false});
        if (has_bits(extended.ecx, bit_AVX512VNNI))
            sets.push_back({"avx512-vnni", SimdLevel::Avx512, true});
    }
#elif defined(__aarch64__) && defined(__linux__)
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
        sets.push_back({"dotprod", SimdLevel::Baseline, true});
    }
#elif defined(__ARM_FEATURE_DOTPROD) || (defined(__aarch64__) && defined(__APPLE__))
    sets.push_back({"dotprod", SimdLevel::Baseline, true});  // every Arm Mac has it
#endif
    return sets;
}

// Never destroyed: a daemon thread may still be in a kernel when the process exits.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const auto& available = *new std::vector<InstructionSet>(detect_instruction_sets());
std::atomic<const InstructionSet*> selected = &available.back();

}  // namespace

std::span<const InstructionSet> list_instruction_sets() { return available; }

const InstructionSet& get_instruction_set() { return *selected; }

void set_instruction_set(std::string_view name) {
    const auto found = std::ranges::find(available, name, &InstructionSet::name);
    if (found == available.end()) {
        throw std::invalid_argument("this CPU does not support the instruction set " +
                                    std::string(name));
    }
    selected = &*found;
}

}  // namespace fisherkit
