//! The counts inside a page for which the library would reserve memory unchecked.

use parquet::basic::Encoding;

/// The values of one column in one row: sixteen times the longest vector.
const ROW_VALUES_MAX: u64 = 1 << 20;

/// The texts in one page.
const LENGTHS_MAX: u64 = 1 << 24;

/// Walks the runs of repetition levels, in which a zero starts a row. A few bytes can claim
/// billions of values. `open_row` carries the count from page to page.
pub(super) fn rows_are_short(mut runs: &[u8], level_max: i16, open_row: &mut u64) -> bool {
    let width = (i16::BITS - level_max.leading_zeros()) as usize;
    while width > 0 && !runs.is_empty() && *open_row <= ROW_VALUES_MAX {
        let Some(header) = varint(&mut runs).filter(|&header| header <= u32::MAX.into()) else {
            return false;
        };
        let (count, is_packed) = (header >> 1, header & 1 == 1);
        let bytes = match is_packed {
            true => count as usize * width,
            false => width.div_ceil(8),
        };
        let (run, rest) = runs.split_at(bytes.min(runs.len()));
        runs = rest;
        if is_packed {
            let bit = |at: usize| run[at / 8] >> (at % 8) & 1 == 1;
            for level in 0..run.len() * 8 / width {
                let goes_on = (level * width..(level + 1) * width).any(bit);
                if !goes_on && *open_row > ROW_VALUES_MAX {
                    return false;
                }
                *open_row = if goes_on { *open_row + 1 } else { 0 };
            }
        } else if run.iter().any(|&byte| byte != 0) {
            *open_row += count;
        } else if count > 0 {
            *open_row = 0;
        }
    }
    *open_row <= ROW_VALUES_MAX
}

/// The two delta encodings of texts start with one or two lists of lengths.
pub(super) fn lengths_are_few(mut values: &[u8], encoding: Encoding) -> bool {
    let lists = match encoding {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => 0,
    };
    values.is_empty() || (0..lists).all(|_| skip_deltas(&mut values).is_some())
}

/// Takes a list in the DELTA_BINARY_PACKED encoding off the front.
fn skip_deltas(bytes: &mut &[u8]) -> Option<()> {
    let (block_values, miniblocks) = (varint(bytes)?, varint(bytes)?);
    let count = varint(bytes).filter(|&count| count <= LENGTHS_MAX)?;
    let miniblock_values = block_values.checked_div(miniblocks)?;
    let _first_value = varint(bytes)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        let _least_delta = varint(bytes)?;
        for &width in bytes.split_off(..usize::try_from(miniblocks).ok()?)? {
            if left > 0 {
                let bits = miniblock_values.checked_mul(width.into())?;
                bytes.split_off(..usize::try_from(bits / 8).ok()?)?;
                left = left.saturating_sub(miniblock_values);
            }
        }
    }
    Some(())
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const BILLION: [u8; 5] = [0x80, 0x80, 0x80, 0x80, 0x08];

    #[test]
    fn a_billion_values_may_be_many_rows_but_not_one() {
        let run = |level| [&BILLION[..], &[level]].concat();
        assert!(rows_are_short(&run(0), 1, &mut 0));
        assert!(!rows_are_short(&run(1), 1, &mut 0));
    }

    #[test]
    fn a_row_is_counted_across_runs_and_pages() {
        let (half, mut open_row) = ([0x80, 0x80, 0x40, 1], 0);
        let packed_with_a_start = [3, 0b0111_1111];
        assert!(rows_are_short(
            &[&half[..], &packed_with_a_start, &half].concat(),
            1,
            &mut open_row
        ));
        assert!(!rows_are_short(&[half, half].concat(), 1, &mut open_row));
    }

    #[test]
    fn either_list_of_lengths_is_bounded() {
        let list = |count: &[u8]| [&[0x80, 1, 4], count, &[0]].concat();
        let lists = |second| [list(&[1]), list(second)].concat();
        assert!(lengths_are_few(&lists(&[1]), Encoding::DELTA_BYTE_ARRAY));
        assert!(!lengths_are_few(
            &lists(&BILLION),
            Encoding::DELTA_BYTE_ARRAY
        ));
        assert!(!lengths_are_few(
            &list(&BILLION),
            Encoding::DELTA_LENGTH_BYTE_ARRAY
        ));
    }
}
