//! An index's layout, model, hints and blocks, which are loaded and searched. The input gives the
//! layout, the model's header and its starts. The rest is repeated to fill all else.

#![no_main]

use std::sync::Arc;

use sottovec_annsearch::{IndexLoader, Layout, NodeSet, Search, Step};
use sottovec_fuzz as _;

const MODEL_HEADER_BYTES: usize = 12;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    search(input);
});

fn search(input: &[u8]) -> Option<()> {
    let (encoded, mut rest) = input.split_first_chunk()?;
    let layout = Layout::from_bytes(encoded).ok()?;
    assert_eq!(&layout.to_bytes(), encoded);
    layout.index_memory_bytes();
    layout.build_memory_bytes(usize::MAX);
    layout.filtered_schedule(10, None);
    // A real snapshot is as long as these say, so they are not mere claims.
    if layout.model_bytes() > 64 << 10 || layout.capacity() > 512 {
        return None;
    }

    let pruning_hint_bytes = usize::from(u16::from_le_bytes([encoded[12], encoded[13]]));
    let header = rest.split_off(..MODEL_HEADER_BYTES)?;
    let starts = rest.split_off(..2 * (layout.hint_bytes() + pruning_hint_bytes))?;
    let (&[limit, effort], rest) = rest
        .split_first_chunk()
        .filter(|(_, rest)| !rest.is_empty())?;
    let mut endless = rest.iter().copied().cycle();
    let mut take = |bytes| endless.by_ref().take(bytes).collect::<Vec<_>>();
    let floats = take(layout.model_bytes() - header.len() - starts.len());
    let mut loader = IndexLoader::new(&layout, &[header, &floats, starts].concat()).ok()?;
    let mut points = 0;
    for _ in 0..layout.capacity() {
        let record = take(layout.hint_record_bytes());
        // A refused record leaves an empty slot, so that the others get searched.
        match loader.push(Some(&record)) {
            Ok(()) => points += 1,
            Err(_) => loader.push(None).unwrap(),
        }
    }
    let index = loader.finish();

    let (limit, effort) = (
        usize::from(limit % 16) + 1,
        effort.checked_sub(1).map(Into::into),
    );
    let component = |byte: u8| f32::from(byte as i8);
    let query: Vec<_> = take(layout.dimension())
        .into_iter()
        .map(component)
        .collect();
    let all = Arc::new(NodeSet::first(layout.capacity()));
    for mut search in [
        Search::new(&index, Arc::default(), &query, limit, effort),
        Search::filtered(&index, all, &query, limit, effort),
    ] {
        loop {
            match search.step() {
                Step::Traverse(nodes) => {
                    search.traversed(&index, &take(nodes.len() * layout.traversal_block_bytes()));
                }
                Step::Refine(nodes) => search.refined(&query.repeat(nodes.len())),
                Step::Done => break,
            }
        }
        assert_eq!(search.into_hits().len(), limit.min(points));
    }
    Some(())
}
