//! The register operations of AVX2.

use std::arch::x86_64::*;
use std::mem;

type Register = __m256;
const LANES: usize = 8;

super::simd::define_kernels!("avx2,fma");

pub(super) fn detect() -> Option<Kernels> {
    (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(KERNELS)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn load(values: &[f32; LANES]) -> Register {
    // SAFETY: The array is as large as the register, and the load needs no alignment.
    unsafe { _mm256_loadu_ps(values.as_ptr()) }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn lanes(register: Register) -> [f32; LANES] {
    // SAFETY: The types have the same size, and any bits are a valid `f32`.
    unsafe { mem::transmute(register) }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn splat(value: f32) -> Register {
    _mm256_set1_ps(value)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn add(a: Register, b: Register) -> Register {
    _mm256_add_ps(a, b)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn sub(a: Register, b: Register) -> Register {
    _mm256_sub_ps(a, b)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn min(a: Register, b: Register) -> Register {
    _mm256_min_ps(a, b)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn mul_add(a: Register, b: Register, sum: Register) -> Register {
    _mm256_fmadd_ps(a, b, sum)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn neg_mul_add(a: Register, b: Register, sum: Register) -> Register {
    _mm256_fnmadd_ps(a, b, sum)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn select_if_less(a: Register, b: Register, then: Register, otherwise: Register) -> Register {
    _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn total(register: Register) -> f32 {
    let four = _mm_add_ps(
        _mm256_castps256_ps128(register),
        _mm256_extractf128_ps::<1>(register),
    );
    let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn paired_squared_differences(a: &[i16; 2 * LANES], b: &[i16; 2 * LANES]) -> Register {
    // SAFETY: Each array is as large as a register, and the loads need no alignment.
    let (a, b) = unsafe {
        (
            _mm256_loadu_si256(a.as_ptr().cast()),
            _mm256_loadu_si256(b.as_ptr().cast()),
        )
    };
    let difference = _mm256_sub_epi16(a, b);
    _mm256_cvtepi32_ps(_mm256_madd_epi16(difference, difference))
}
