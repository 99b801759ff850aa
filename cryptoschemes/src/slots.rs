//! Lists with an item for each cluster.

/// Replaces the item at `index`, or adds one after the last.
pub(crate) fn set_or_push<T>(items: &mut Vec<T>, index: usize, item: T) {
    match items.get_mut(index) {
        Some(old) => *old = item,
        None => items.push(item),
    }
}

/// Drops the items after so many, and gives their room back.
pub(crate) fn cut_to<T>(items: &mut Vec<T>, count: usize) {
    items.truncate(count);
    items.shrink_to(2 * count);
}

/// Appends, and grows by an eighth when it must. Doubling would waste too much of a large table.
pub(crate) fn extend_thriftily(bytes: &mut Vec<u8>, more: &[u8]) {
    if bytes.capacity() - bytes.len() < more.len() {
        bytes.reserve_exact(more.len().max(bytes.len() / 8));
    }
    bytes.extend_from_slice(more);
}

/// The most that so many bytes take if they grow by eighths.
pub(crate) fn with_slack(bytes: usize) -> usize {
    bytes + bytes.div_ceil(8)
}
