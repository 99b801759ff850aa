//! The hint scan for AVX-512 VBMI, whose byte permutes look up 64 codes at once.
//!
//! A permute wants the same byte of 64 codes in one register. Storing the codes that way would
//! spread each over many cache lines, and traversal reads them one at a time. So they are stored
//! whole, and transposed here, 16 bytes of each at a time.

use std::arch::x86_64::*;

use super::{ByteTable, HintBatch, Kernels, SCREEN_HINTS, SCREEN_OVERREAD_BYTES, avx512};
use crate::pq::{CODEWORDS, Gain};

pub(super) fn detect() -> Option<Kernels> {
    let kernels = avx512::detect()?;
    is_x86_feature_detected!("avx512vbmi").then_some(Kernels { screen, ..kernels })
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
fn screen(table: &ByteTable, hints: &HintBatch<'_>, bar: f32) -> u64 {
    let code_bytes = table.entries.len();
    // Looked-up bytes are added in pairs, as 16-bit words. The odd bytes are also added alone, and
    // taking them out again leaves the sums of the even ones.
    let (mut pair_sums, mut odd_sums) = (_mm512_setzero_si512(), _mm512_setzero_si512());
    // A batch has a cache line for each byte of a code. Asking for them all at once would stall.
    let mut upcoming = hints.upcoming_codes.as_ptr();
    for (group, entries) in table.entries.chunks(16).enumerate() {
        let columns = transpose(&hints.codes[16 * group..], code_bytes);
        for (entries, &column) in entries.iter().zip(&columns) {
            _mm_prefetch::<_MM_HINT_T0>(upcoming.cast());
            upcoming = upcoming.wrapping_add(SCREEN_HINTS);
            let values = look_up(entries, column);
            pair_sums = _mm512_add_epi16(pair_sums, values);
            odd_sums = _mm512_add_epi16(odd_sums, _mm512_srli_epi16::<8>(values));
        }
    }
    let even_sums = _mm512_sub_epi16(pair_sums, _mm512_slli_epi16::<8>(odd_sums));
    let quarters = [
        _mm512_castsi512_si256(even_sums),
        _mm512_extracti64x4_epi64::<1>(even_sums),
        _mm512_castsi512_si256(odd_sums),
        _mm512_extracti64x4_epi64::<1>(odd_sums),
    ];

    let (gains, offsets) = (hints.gains.as_chunks().0, hints.offsets.as_chunks::<16>().0);
    let mut passed = 0;
    for (quarter, sums) in quarters.into_iter().enumerate() {
        let sums = _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(sums));
        let steps = _mm512_mul_ps(_mm512_set1_ps(table.step), sums);
        let values = _mm512_add_ps(_mm512_set1_ps(table.base), steps);
        // SAFETY: The array is as large as the register, and the load needs no alignment.
        let offsets = unsafe { _mm512_loadu_ps(offsets[quarter].as_ptr()) };
        let costs = _mm512_sub_ps(offsets, _mm512_mul_ps(gain_values(&gains[quarter]), values));
        let mask = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(costs, _mm512_set1_ps(bar));
        passed |= u64::from(mask) << (16 * quarter);
    }
    passed
}

/// Puts byte `i` of 64 codes in register `i`: codes 0 to 31 in the even bytes, the rest in the odd.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn transpose(codes: &[u8], code_bytes: usize) -> [__m512i; 16] {
    assert!(codes.len() >= (SCREEN_HINTS - 1) * code_bytes + SCREEN_OVERREAD_BYTES);
    let row = |first_code: usize| {
        let load = |lane: usize| {
            // SAFETY: `first_code` is at most 39 and `lane` at most 3, so this is one of the 64
            // codes, and the assertion puts its 16 bytes inside `codes`. They need no alignment.
            unsafe {
                _mm_loadu_si128(
                    codes
                        .as_ptr()
                        .add((first_code + 8 * lane) * code_bytes)
                        .cast(),
                )
            }
        };
        let row = _mm512_inserti32x4::<1>(_mm512_castsi128_si512(load(0)), load(1));
        _mm512_inserti32x4::<3>(_mm512_inserti32x4::<2>(row, load(2)), load(3))
    };
    let mut rows = [_mm512_setzero_si512(); 16];
    for i in 0..8 {
        (rows[2 * i], rows[2 * i + 1]) = (row(i), row(32 + i));
    }
    // Four perfect shuffles transpose the 16 × 16 bytes in each lane.
    interleave(interleave(interleave(interleave(rows))))
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn interleave(rows: [__m512i; 16]) -> [__m512i; 16] {
    let mut mixed = rows;
    for i in 0..8 {
        mixed[2 * i] = _mm512_unpacklo_epi8(rows[i], rows[i + 8]);
        mixed[2 * i + 1] = _mm512_unpackhi_epi8(rows[i], rows[i + 8]);
    }
    mixed
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
fn look_up(entries: &[u8; CODEWORDS], bytes: __m512i) -> __m512i {
    let quarters = entries.as_chunks::<64>().0;
    // SAFETY: Each quarter is as large as the register, and the load needs no alignment.
    let quarter = |i: usize| unsafe { _mm512_loadu_si512(quarters[i].as_ptr().cast()) };
    let low = _mm512_permutex2var_epi8(quarter(0), bytes, quarter(1));
    let high = _mm512_permutex2var_epi8(quarter(2), bytes, quarter(3));
    _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high)
}

/// [`Gain::value`], 16 at a time.
#[inline]
#[target_feature(enable = "avx512f")]
fn gain_values(gains: &[Gain; 16]) -> __m512 {
    // SAFETY: `Gain` is a transparent `u8`, so the array has 16 bytes. The load needs no alignment.
    let bytes = unsafe { _mm_loadu_si128(gains.as_ptr().cast()) };
    let steps = _mm512_slli_epi32::<{ Gain::SHIFT }>(_mm512_cvtepu8_epi32(bytes));
    _mm512_castsi512_ps(_mm512_add_epi32(
        steps,
        _mm512_set1_epi32(Gain::LEAST_BITS as i32),
    ))
}
