//! Linear algebra modulo 2³¹ − 1, as a curious server would do it.

pub(crate) const P: u32 = (1 << 31) - 1;

pub(crate) fn elements(bytes: &[u8]) -> Vec<u32> {
    bytes.chunks(4).map(bytemuck::pod_read_unaligned).collect()
}

/// Whether two ciphertexts agree in more coordinates than chance explains. Chance gives one in a
/// pair of a million, and two in fewer than one pair of 10¹².
pub(crate) fn overlap(a: &[u8], b: &[u8]) -> bool {
    let pairs = a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0);
    pairs.filter(|(a, b)| a == b).count() > 1
}

pub(crate) fn rank<'a>(rows: impl IntoIterator<Item = &'a [u8]>) -> usize {
    let mut rows = Vec::from_iter(rows.into_iter().map(elements));
    let mut rank = 0;
    for column in 0..rows[0].len() {
        let Some(pivot) = (rank..rows.len()).find(|&row| rows[row][column] != 0) else {
            continue;
        };
        rows.swap(rank, pivot);
        rank += 1;
        let (done, rest) = rows.split_at_mut(rank);
        let pivot = &done[rank - 1][column..];
        for row in rest {
            let factor = P - row[column];
            for (value, &along) in row[column..].iter_mut().zip(pivot) {
                *value = combine(pivot[0], *value, factor, along);
            }
        }
    }
    rank
}

/// a·x + b·y. Nothing wraps, but overflow checks would keep the loop from being vectorised.
#[inline]
pub(crate) fn combine(a: u32, x: u32, b: u32, y: u32) -> u32 {
    let product = |a: u32, b: u32| u64::from(a).wrapping_mul(b.into());
    let fold = |wide: u64| (wide & u64::from(P)).wrapping_add(wide >> 31);
    let folded = fold(fold(product(a, x).wrapping_add(product(b, y)))) as u32;
    folded.min(folded.wrapping_sub(P))
}
