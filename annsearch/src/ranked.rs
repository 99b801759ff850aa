//! A cost and an id, packed so that one integer comparison orders them.

/// Ordered by cost and then by id. The order is total, so even a NaN cannot upset a sort.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Ranked(i64);

impl Ranked {
    pub(crate) fn new(cost: f32, id: u32) -> Self {
        Self(i64::from(mirror_negatives(cost.to_bits() as i32)) << 32 | i64::from(id))
    }

    pub(crate) fn cost(self) -> f32 {
        f32::from_bits(mirror_negatives((self.0 >> 32) as i32) as u32)
    }

    pub(crate) fn id(self) -> u32 {
        self.0 as u32
    }
}

/// Converts between sign-and-magnitude and two's complement order, in either direction.
fn mirror_negatives(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

/// Keeps the lowest `count` items, in no particular order, in linear time.
pub(crate) fn keep_lowest(items: &mut Vec<Ranked>, count: usize) {
    if count < items.len() {
        items.select_nth_unstable(count);
        items.truncate(count);
    }
}

/// Yields `items` from the lowest up. It sorts only as far as it is read, a doubling part at a time.
pub(crate) fn in_order(mut items: Vec<Ranked>) -> impl Iterator<Item = Ranked> {
    let mut sorted = 0;
    (0..items.len()).map(move |next| {
        if next == sorted {
            let rest = &mut items[next..];
            let part = rest.len().min(next.max(128));
            rest.select_nth_unstable(part - 1);
            rest[..part].sort_unstable();
            sorted += part;
        }
        items[next]
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn in_order_sorts(costs in proptest::collection::vec(any::<i8>(), 0..700)) {
            let ranked = (0..).zip(costs).map(|(id, cost)| Ranked::new(cost.into(), id));
            let mut items: Vec<_> = ranked.collect();
            let found: Vec<_> = in_order(items.clone()).collect();
            items.sort();
            prop_assert!(found == items);
        }

        #[test]
        fn order_is_by_cost_and_then_by_id(a: (u32, u32), b: (u32, u32), tie: bool) {
            let (x, y) = (f32::from_bits(a.0), f32::from_bits(if tie { a.0 } else { b.0 }));
            let packed = Ranked::new(x, a.1);
            prop_assert_eq!(packed.cmp(&Ranked::new(y, b.1)), x.total_cmp(&y).then(a.1.cmp(&b.1)));
            prop_assert_eq!((packed.cost().to_bits(), packed.id()), a);
        }
    }
}
