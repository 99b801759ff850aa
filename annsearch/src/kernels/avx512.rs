//! The register operations of AVX-512.

use std::arch::x86_64::*;
use std::mem;

type Register = __m512;
const LANES: usize = 16;

super::simd::define_kernels!("avx512f,avx512bw");

pub(super) fn detect() -> Option<Kernels> {
    (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw")).then_some(KERNELS)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn load(values: &[f32; LANES]) -> Register {
    // SAFETY: The array is as large as the register, and the load needs no alignment.
    unsafe { _mm512_loadu_ps(values.as_ptr()) }
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn lanes(register: Register) -> [f32; LANES] {
    // SAFETY: The types have the same size, and any bits are a valid `f32`.
    unsafe { mem::transmute(register) }
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn splat(value: f32) -> Register {
    _mm512_set1_ps(value)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn add(a: Register, b: Register) -> Register {
    _mm512_add_ps(a, b)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn sub(a: Register, b: Register) -> Register {
    _mm512_sub_ps(a, b)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn min(a: Register, b: Register) -> Register {
    _mm512_min_ps(a, b)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn mul_add(a: Register, b: Register, sum: Register) -> Register {
    _mm512_fmadd_ps(a, b, sum)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn neg_mul_add(a: Register, b: Register, sum: Register) -> Register {
    _mm512_fnmadd_ps(a, b, sum)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn select_if_less(a: Register, b: Register, then: Register, otherwise: Register) -> Register {
    _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), otherwise, then)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn total(register: Register) -> f32 {
    _mm512_reduce_add_ps(register)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn paired_squared_differences(a: &[i16; 2 * LANES], b: &[i16; 2 * LANES]) -> Register {
    // SAFETY: Each array is as large as a register, and the loads need no alignment.
    let (a, b) = unsafe {
        (
            _mm512_loadu_si512(a.as_ptr().cast()),
            _mm512_loadu_si512(b.as_ptr().cast()),
        )
    };
    let difference = _mm512_sub_epi16(a, b);
    _mm512_cvtepi32_ps(_mm512_madd_epi16(difference, difference))
}
