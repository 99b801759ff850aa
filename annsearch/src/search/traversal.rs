//! Chooses which nodes to visit, and which of those are worth refining.

use super::estimator::Estimator;
use super::frontier::Frontier;
use super::scope::Scope;
use super::{matches, seed};
use crate::format::TraversalBlock;
use crate::ranked::{self, Ranked};
use crate::{Index, Schedule, Start};

/// A vote lowers a node's cost by this many times the typical error of a traversal hint.
const VOTE_WEIGHT: f32 = 0.25;

pub(super) struct Traversal {
    estimator: Estimator,
    scope: Scope,
    frontier: Frontier,
    /// Rows before this one have been given out. Used only when the frontier is empty.
    spare_row: usize,
    /// The visited nodes, with their pruning costs.
    visited: Vec<Ranked>,
    /// The number of best visited nodes that may vote.
    voters: usize,
    /// The sum, over the visited nodes, of the gap between their two costs.
    hint_error: f32,
}

impl Traversal {
    pub(super) fn new(
        index: &Index,
        scope: Scope,
        query: &[f32],
        limit: usize,
        schedule: &Schedule,
    ) -> Self {
        let accesses = schedule.traversal_accesses();
        let hints = schedule.scanned_hints();
        let mut estimator = Estimator::new(&index.model, query);
        let (mut seeds, voters) = match (&scope, index.model.layout.start()) {
            (Scope::Only(allowed), _) => (
                matches::seeds(index, allowed, &estimator, accesses, hints),
                limit.max(10),
            ),
            (Scope::AllBut(dead), Start::Seeded) => (
                seed::seeds(index, dead, &estimator, accesses, hints),
                limit.max(10),
            ),
            (Scope::AllBut(_), Start::Medoid) => {
                let medoid = index.model.medoid;
                let is_live = index.row_of(medoid).is_some() && scope.contains(medoid);
                (
                    Vec::from_iter(is_live.then_some(Ranked::new(0.0, medoid))),
                    0,
                )
            }
        };
        for seed in &mut seeds {
            let row = index.row_of(seed.id()).expect("a seed has a row");
            *seed = Ranked::new(estimator.waiting_cost(index, row), seed.id());
        }
        seeds.sort_unstable();
        let mut frontier = Frontier::with_capacity(accesses * index.model.layout.degree() / 2);
        for (rank, seed) in seeds.into_iter().enumerate() {
            // No vote displaces the best seeds. Among copies of a vector they are the first nodes,
            // so a larger limit extends the hits of a smaller one.
            let cost = if rank < limit {
                f32::NEG_INFINITY
            } else {
                seed.cost()
            };
            frontier.offer(seed.id(), 0.0, || cost);
        }
        let spare_row = match scope {
            Scope::AllBut(_) => 0,
            // The seeds fill every access, or else they are all the matches.
            Scope::Only(_) => index.rows.nodes.len(),
        };
        let visited = Vec::with_capacity(accesses);
        Self {
            estimator,
            scope,
            frontier,
            spare_row,
            visited,
            voters,
            hint_error: 0.0,
        }
    }

    /// The next node to visit, or `None` once every node in scope has been given out.
    ///
    /// When the graph leads nowhere new, any node will do: the access is made either way, and a
    /// search that is trapped must still fill its limit.
    pub(super) fn next_node(&mut self, index: &Index) -> Option<u32> {
        self.frontier.pop().or_else(|| {
            loop {
                let node = *index.rows.nodes.get(self.spare_row)?;
                self.spare_row += 1;
                if self.scope.contains(node) && self.frontier.claim(node) {
                    return Some(node);
                }
            }
        })
    }

    /// Scores the nodes of a round by their pruning hints.
    pub(super) fn visit(&mut self, index: &Index, round: &[(u32, TraversalBlock<'_>)]) {
        for (node, block) in round {
            let row = index
                .row_of(*node)
                .expect("only this index's live nodes are given out");
            let cost = self.estimator.pruning_cost(index, row, block.pruning_hint);
            let rough_cost = self.estimator.waiting_cost(index, row);
            self.hint_error += (cost - rough_cost).abs();
            self.visited.push(Ranked::new(cost, *node));
        }
    }

    /// Adds the neighbours of the round just visited to the frontier.
    ///
    /// A node that has proved to be among the best votes for its neighbours. They are likely to be
    /// good too, whatever their own rough hints say.
    pub(super) fn expand(&mut self, index: &Index, round: &[(u32, TraversalBlock<'_>)]) {
        let vote = VOTE_WEIGHT * self.hint_error / self.visited.len() as f32;
        let last_voter = self.last_voter();
        let scored = &self.visited[self.visited.len() - round.len()..];

        // Each step is taken for all neighbours before the next, so their cache misses overlap.
        let mut neighbours = Vec::with_capacity(round.len() * index.model.layout.degree());
        for ((_, block), &scored) in round.iter().zip(scored) {
            let discount = if Some(scored) <= last_voter {
                vote
            } else {
                0.0
            };
            let alive = |&node: &u32| self.scope.contains(node);
            neighbours.extend(
                block
                    .neighbours()
                    .filter(alive)
                    .map(|node| (node, discount)),
            );
        }
        let live = |(node, discount)| Some((node, index.row_of(node)?, discount));
        let neighbours: Vec<_> = neighbours.into_iter().filter_map(live).collect();
        for &(_, row, _) in &neighbours {
            index.rows.prefetch(row);
        }
        for (node, row, discount) in neighbours {
            let cost = || self.estimator.waiting_cost(index, row);
            self.frontier.offer(node, discount, cost);
        }
    }

    /// The best `count` visited nodes, or all of them if there are fewer.
    pub(super) fn prune(&mut self, count: usize) -> impl Iterator<Item = u32> {
        ranked::keep_lowest(&mut self.visited, count);
        self.visited.iter().map(|node| node.id())
    }

    fn last_voter(&self) -> Option<Ranked> {
        let place = self.voters.min(self.visited.len()).checked_sub(1)?;
        Some(*self.visited.clone().select_nth_unstable(place).1)
    }
}
