// Run-time dispatch: each kernel is written once, and compiled for every instruction set.
//
// Mark a kernel, and every function that it calls with vectors, FISHERKIT_KERNEL, so that it is
// inlined into `Isa::run`. No file is compiled with -mavx2 or the like, because the linker could
// then choose an AVX2 copy of a shared inline function for a CPU that cannot run it.
#pragma once

#include "simd/instruction_set.h"
#include "simd/traits.h"

namespace fisherkit {

// Returns visitor.operator()<Isa>(), where Isa is the traits type of the selected instruction set.
// For kernels that use the traits: the visitor calls `Isa::template run<kernel<Isa>>(args...)`.
template <class Visitor>
auto visit_instruction_set(Visitor visitor) {
#ifdef __x86_64__
    const SimdLevel level = get_instruction_set().level;
    if (level == SimdLevel::Avx512) return visitor.template operator()<simd::Avx512>();
    if (level == SimdLevel::Avx2) return visitor.template operator()<simd::Avx2>();
#endif
    return visitor.template operator()<simd::Baseline>();
}

// Returns Kernel(args...), for kernels whose plain loops the compiler vectorizes.
template <auto Kernel, class... Args>
auto dispatch_simd(Args... args) {
    return visit_instruction_set([&]<class Isa> { return Isa::template run<Kernel>(args...); });
}

}  // namespace fisherkit
