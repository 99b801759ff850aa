//! Approximate nearest-neighbour search whose storage accesses follow a fixed schedule.
//!
//! The host of an oblivious store still sees how many accesses a search makes, and in which
//! batches. Here both follow from the [`Layout`], the limit, the effort and whether there is a
//! filter: never from the query, the vectors, their number or the filter's matches. Timing and
//! memory access patterns are not hidden.
//!
//! Each point is kept at three precisions, and a [`Search`] goes from the coarsest to the finest:
//!
//! | Phase | Reads | From |
//! | --- | --- | --- |
//! | seed | traversal hints of the lists nearest to the query | the [`Index`], in memory |
//! | traverse, prune | traversal blocks: graph neighbours and a pruning hint | the caller |
//! | refine | whole vectors | the caller |
//!
//! This crate does no I/O and holds no keys. The caller stores what [`build()`] makes (see
//! [`mod@format`]), and fetches what each [`Step`] names. [`merge`] updates an index.
//!
//! ```
//! use std::ops::ControlFlow;
//! use sottovec_annsearch::{IndexLoader, Layout, Metric, NodeId, Search, Start, Step, build};
//!
//! let points: Vec<[f32; 2]> = (0..1024).map(|i| [i as f32, 0.0]).collect();
//! let layout = Layout::new(Metric::Euclid, Start::Seeded, 2, 1024, None)?;
//! let vectors: Vec<&[f32]> = points.iter().map(|point| &point[..]).collect();
//! let built = build(&layout, &vectors, 1 << 20, 7, &|_, _| ControlFlow::Continue(()))
//!     .expect("nothing cancels this build");
//!
//! let mut loader = IndexLoader::new(&layout, &built.model())?;
//! let mut record = vec![0; layout.hint_record_bytes()];
//! for slot in 0..layout.capacity() {
//!     built.write_hint_record(NodeId(slot), &mut record);
//!     loader.push(Some(&record))?;
//! }
//! let index = loader.finish();
//!
//! // A real store makes a dummy access for each `None`.
//! let or_dummy = |node: &Option<NodeId>| node.unwrap_or(NodeId(0));
//! let mut search = Search::new(&index, Default::default(), &[41.9, 0.0], 1, None);
//! loop {
//!     match search.step() {
//!         Step::Traverse(nodes) => {
//!             let block_bytes = layout.traversal_block_bytes();
//!             let mut blocks = vec![0; nodes.len() * block_bytes];
//!             for (node, block) in nodes.iter().zip(blocks.chunks_mut(block_bytes)) {
//!                 built.write_traversal_block(or_dummy(node), block);
//!             }
//!             search.traversed(&index, &blocks);
//!         }
//!         Step::Refine(nodes) => {
//!             let rows: Vec<_> = nodes.iter().map(|n| points[or_dummy(n).0 as usize]).collect();
//!             search.refined(rows.as_flattened());
//!         }
//!         Step::Done => break,
//!     }
//! }
//! assert_eq!(search.into_hits()[0].node.0, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate is internal to sottovec. Only what `sottovec-collection` or `sottovec-client` re-exports
//! is kept from release to release.

#![cfg_attr(doc, doc(hidden))]

mod build;
pub mod format;
mod graph;
mod index;
mod kernels;
mod kmeans;
mod layout;
mod memory;
pub mod merge;
mod metric;
mod model;
mod node_set;
mod pq;
mod progress;
mod ranked;
mod rotation;
mod schedule;
mod search;
mod sketches;
mod space;

pub use build::{Built, build};
pub use format::CorruptIndex;
pub use index::{Index, IndexLoader};
pub use kmeans::{nearest_centroids, refine_centroids};
pub use layout::{Layout, LayoutError, MAX_DIMENSION, Start};
#[doc(hidden)]
pub use memory::large_vec;
pub use metric::{Metric, Score};
pub use node_set::NodeSet;
pub use progress::BuildStage;
pub use schedule::Schedule;
pub use search::{Hit, Search, Step};
pub use sketches::{Sketched, Sketches};

/// A point's slot. Secret, so it has no `Debug` or `Display` to carry it into a log.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct NodeId(pub u32);
