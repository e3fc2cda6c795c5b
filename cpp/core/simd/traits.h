// One traits type per instruction set: the only code that uses intrinsics. Each type has
//
//   vector_bytes, register_count   the size and number of its vector registers
//   run<Kernel>(args...)           Kernel(args...), compiled for the instruction set
//   broadcast(output, value)       copies `value` to every lane
//   multiply_add(sum, a, b)        sum += a * b, fused where the instruction set has FMA
//   load_partial, store_partial    access only the first `count` elements; other lanes load as 0
//   load_widened(output, address)  loads floats as doubles
//   compare_at_least(values, limit)   bit i is set if values[i] >= limit, for 64 floats
//   Int8Dot                        the extension with int8 dot products
//
// An Int8Dot type has its own `run`, and `add_dots(sums, word, columns)`, which adds to each int32
// lane the dot product of the four bytes of `word` with the four int8 of that lane of `columns`.
// The bytes of `word` are int8 values plus `row_offset`.
#pragma once

#include <array>
#include <cstdint>

#include "simd/vector.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// `target_clones` would replace `run`, but clang rejects it on templates.
#define FISHERKIT_DEFINE_RUN(target)                                            \
    template <auto Kernel, class... Args>                                       \
    target FISHERKIT_FLATTEN FISHERKIT_NOINLINE static auto run(Args... args) { \
        return Kernel(args...);                                                 \
    }

namespace fisherkit::simd {

#ifdef __aarch64__
#ifdef __clang__
#define FISHERKIT_NEON_DOT [[gnu::target("dotprod")]]
#else
#define FISHERKIT_NEON_DOT [[gnu::target("arch=armv8.2-a+dotprod")]]
#endif

struct NeonDot {
    using Ints = SizedVector<std::int32_t, 16>;
    static constexpr int row_offset = 0;
    FISHERKIT_DEFINE_RUN(FISHERKIT_NEON_DOT)

    // In assembly, because clang before 16 declares the intrinsic only under a command-line flag.
    FISHERKIT_NEON_DOT static void add_dots(Ints& sums, std::uint32_t word, const Ints& columns) {
        const Ints row = Ints{} + static_cast<std::int32_t>(word);
        asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(row), "w"(columns));
    }
};
#else
// Never the default, because it is slower than float32. It lets tests run the int8 filter, with
// VNNI's unsigned first operand, on a CPU that has no int8 dot product.
struct PortableInt8Dot {
    using Ints = SizedVector<std::int32_t, 16>;
    static constexpr int row_offset = 128;
    FISHERKIT_DEFINE_RUN()

    static void add_dots(Ints& sums, std::uint32_t word, const Ints& columns) {
        for (int shift = 0; shift < 32; shift += 8) {
            const Ints signed_bytes = (columns << (24 - shift)) >> 24;
            sums += signed_bytes * static_cast<std::int32_t>((word >> shift) & 0xffU);
        }
    }
};
#endif

// SSE2 on x86-64, and NEON on Arm.
struct Baseline {
    using Floats = SizedVector<float, 16>;
    using Doubles = SizedVector<double, 16>;
    static constexpr std::size_t vector_bytes = 16;
    FISHERKIT_DEFINE_RUN()

#ifdef __aarch64__
    using Int8Dot = NeonDot;
    static constexpr int register_count = 32;

    static void multiply_add(Floats& sum, const Floats& a, const Floats& b) {
        sum = vfmaq_f32(sum, a, b);
    }
    static void multiply_add(Doubles& sum, const Doubles& a, const Doubles& b) {
        sum = vfmaq_f64(sum, a, b);
    }
#else
    using Int8Dot = PortableInt8Dot;
    static constexpr int register_count = 16;

    template <class V>
    static void multiply_add(V& sum, const V& a, const V& b) {
        sum += a * b;
    }
#endif

    static void broadcast(Floats& output, float value) {
        output = Floats{value, value, value, value};
    }
    static void broadcast(Doubles& output, double value) { output = Doubles{value, value}; }

    template <class V, class T>
    FISHERKIT_KERNEL static void load_partial(V& output, const T* address, Index count) {
        constexpr int size = sizeof(V) / sizeof(T);
        if (count == size) return load(output, address);
        std::array<T, size> padded{};
        FISHERKIT_UNROLL(4)
        for (int i = 0; i < size - 1; ++i) padded[i] = i < count ? address[i] : 0;
        load(output, padded.data());
    }

    template <class V, class T>
    FISHERKIT_KERNEL static void store_partial(T* address, const V& values, Index count) {
        constexpr int size = sizeof(V) / sizeof(T);
        if (count == size) return store(address, values);
        std::array<T, size> lanes;
        store(lanes.data(), values);
        FISHERKIT_UNROLL(8)
        for (int i = 0; i < size - 1; ++i) {
            if (i < count) address[i] = lanes[i];
        }
    }

    static void load_widened(Doubles& output, const float* address) {
        output = Doubles{address[0], address[1]};
    }

    static std::uint64_t compare_at_least(const float* values, float limit) {
        using Ints = SizedVector<std::int32_t, 16>;
        std::uint64_t mask = 0;
        for (int first = 0; first < 64; first += 16) {
            Ints bits{};
            for (int lane = 0; lane < 16; lane += 4) {
                Floats group;
                load(group, values + first + lane);
                bits |= (group >= limit) & (Ints{1, 2, 4, 8} << lane);
            }
            mask |= static_cast<std::uint64_t>(bits[0] | bits[1] | bits[2] | bits[3]) << first;
        }
        return mask;
    }
};

#ifdef __x86_64__
#define FISHERKIT_AVX2_FEATURES "avx2,fma,bmi,bmi2,popcnt"
#define FISHERKIT_AVX512_FEATURES FISHERKIT_AVX2_FEATURES ",avx512f,avx512bw,avx512dq,avx512vl"
#define FISHERKIT_AVX2 [[gnu::target(FISHERKIT_AVX2_FEATURES)]]
#define FISHERKIT_AVX2_VNNI [[gnu::target(FISHERKIT_AVX2_FEATURES ",avxvnni")]]
#define FISHERKIT_AVX512 [[gnu::target(FISHERKIT_AVX512_FEATURES)]]
#define FISHERKIT_AVX512_VNNI [[gnu::target(FISHERKIT_AVX512_FEATURES ",avx512vnni")]]

struct Avx2Vnni {
    using Ints = SizedVector<std::int32_t, 32>;
    static constexpr int row_offset = 128;  // VNNI takes its first operand unsigned
    FISHERKIT_DEFINE_RUN(FISHERKIT_AVX2_VNNI)

    FISHERKIT_AVX2_VNNI static void add_dots(Ints& sums, std::uint32_t word, const Ints& columns) {
        sums = reinterpret_cast<Ints>(_mm256_dpbusd_avx_epi32(
            reinterpret_cast<__m256i>(sums), _mm256_set1_epi32(static_cast<int>(word)),
            reinterpret_cast<__m256i>(columns)));
    }
};

struct Avx2 {
    using Floats = SizedVector<float, 32>;
    using Doubles = SizedVector<double, 32>;
    using Int8Dot = Avx2Vnni;
    static constexpr std::size_t vector_bytes = 32;
    static constexpr int register_count = 16;
    FISHERKIT_DEFINE_RUN(FISHERKIT_AVX2)

    FISHERKIT_AVX2 static void broadcast(Floats& output, float value) {
        output = _mm256_set1_ps(value);
    }
    FISHERKIT_AVX2 static void broadcast(Doubles& output, double value) {
        output = _mm256_set1_pd(value);
    }

    FISHERKIT_AVX2 static void multiply_add(Floats& sum, const Floats& a, const Floats& b) {
        sum = _mm256_fmadd_ps(a, b, sum);
    }
    FISHERKIT_AVX2 static void multiply_add(Doubles& sum, const Doubles& a, const Doubles& b) {
        sum = _mm256_fmadd_pd(a, b, sum);
    }

    template <class V, class T>
    FISHERKIT_AVX2 static void load_partial(V& output, const T* address, Index count) {
        if (count == sizeof(V) / sizeof(T)) return load(output, address);
        const __m256i word_count = _mm256_set1_epi32(static_cast<int>(count * sizeof(T) / 4));
        const __m256i mask =
            _mm256_cmpgt_epi32(word_count, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        output =
            reinterpret_cast<V>(_mm256_maskload_ps(reinterpret_cast<const float*>(address), mask));
    }

    // Scalar stores, because AVX2's masked store is slow on AMD CPUs.
    template <class V, class T>
    FISHERKIT_KERNEL static void store_partial(T* address, const V& values, Index count) {
        Baseline::store_partial(address, values, count);
    }

    FISHERKIT_AVX2 static void load_widened(Doubles& output, const float* address) {
        output = _mm256_cvtps_pd(_mm_loadu_ps(address));
    }

    FISHERKIT_AVX2 static std::uint64_t compare_at_least(const float* values, float limit) {
        std::uint64_t mask = 0;
        FISHERKIT_UNROLL(8)
        for (int first = 0; first < 64; first += 8) {
            const __m256 is_at_least =
                _mm256_cmp_ps(_mm256_loadu_ps(values + first), _mm256_set1_ps(limit), _CMP_GE_OQ);
            mask |= static_cast<std::uint64_t>(_mm256_movemask_ps(is_at_least)) << first;
        }
        return mask;
    }
};

struct Avx512Vnni {
    using Ints = SizedVector<std::int32_t, 64>;
    static constexpr int row_offset = Avx2Vnni::row_offset;
    FISHERKIT_DEFINE_RUN(FISHERKIT_AVX512_VNNI)

    FISHERKIT_AVX512_VNNI static void add_dots(Ints& sums, std::uint32_t word,
                                               const Ints& columns) {
        sums = reinterpret_cast<Ints>(_mm512_dpbusd_epi32(reinterpret_cast<__m512i>(sums),
                                                          _mm512_set1_epi32(static_cast<int>(word)),
                                                          reinterpret_cast<__m512i>(columns)));
    }
};

struct Avx512 {
    using Floats = SizedVector<float, 64>;
    using Doubles = SizedVector<double, 64>;
    using Int8Dot = Avx512Vnni;
    static constexpr std::size_t vector_bytes = 64;
    static constexpr int register_count = 32;
    FISHERKIT_DEFINE_RUN(FISHERKIT_AVX512)

    FISHERKIT_AVX512 static void broadcast(Floats& output, float value) {
        output = _mm512_set1_ps(value);
    }
    FISHERKIT_AVX512 static void broadcast(Doubles& output, double value) {
        output = _mm512_set1_pd(value);
    }

    FISHERKIT_AVX512 static void multiply_add(Floats& sum, const Floats& a, const Floats& b) {
        sum = _mm512_fmadd_ps(a, b, sum);
    }
    FISHERKIT_AVX512 static void multiply_add(Doubles& sum, const Doubles& a, const Doubles& b) {
        sum = _mm512_fmadd_pd(a, b, sum);
    }

    FISHERKIT_AVX512 static void load_partial(Floats& output, const float* address, Index count) {
        output = _mm512_maskz_loadu_ps((1U << count) - 1, address);
    }
    FISHERKIT_AVX512 static void load_partial(Doubles& output, const double* address, Index count) {
        output = _mm512_maskz_loadu_pd((1U << count) - 1, address);
    }

    FISHERKIT_AVX512 static void store_partial(float* address, const Floats& values, Index count) {
        _mm512_mask_storeu_ps(address, (1U << count) - 1, values);
    }
    FISHERKIT_AVX512 static void store_partial(double* address, const Doubles& values,
                                               Index count) {
        _mm512_mask_storeu_pd(address, (1U << count) - 1, values);
    }

    // The masked form, because g++ 12 warns about an undefined vector in the unmasked one.
    FISHERKIT_AVX512 static void load_widened(Doubles& output, const float* address) {
        output = _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(address));
    }

    FISHERKIT_AVX512 static std::uint64_t compare_at_least(const float* values, float limit) {
        std::array<__mmask16, 4> parts{};
        FISHERKIT_UNROLL(4)
        for (__mmask16& part : parts) {
            part = _mm512_cmp_ps_mask(_mm512_loadu_ps(values), _mm512_set1_ps(limit), _CMP_GE_OQ);
            values += 16;
        }
        return _mm512_kunpackd(_mm512_kunpackw(parts[3], parts[2]),
                               _mm512_kunpackw(parts[1], parts[0]));
    }
};
#endif

}  // namespace fisherkit::simd
