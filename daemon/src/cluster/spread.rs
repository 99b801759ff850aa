//! Spreading shards over nodes. Every node works out the same plan from what etcd holds, and carries
//! out its own part, so there is no leader.

use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A node is known by its lease.
pub(crate) type NodeId = i64;

/// The shards that `own` should hold. No node gets two more than another, and as few move as can be.
pub(crate) fn wanted(own: NodeId, nodes: &[NodeId], holders: &[Option<NodeId>]) -> BTreeSet<u32> {
    let held_by = |node| {
        (0..)
            .zip(holders)
            .filter(move |&(_, &holder)| holder == node)
    };
    let mut nodes = nodes.to_vec();
    nodes.sort_by_key(|&node| (Reverse(held_by(Some(node)).count()), node));
    let mut free = held_by(None);
    for (rank, &node) in nodes.iter().enumerate() {
        let share = holders.len() / nodes.len() + usize::from(rank < holders.len() % nodes.len());
        let shards = held_by(Some(node)).chain(free.by_ref()).take(share);
        let shards = shards.map(|(shard, _)| shard).collect();
        if node == own {
            return shards;
        }
    }
    BTreeSet::new()
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Has the nodes act one at a time, in any order, and returns how many shards were given up.
    fn settle(nodes: &mut [NodeId], holders: &mut [Option<NodeId>], rng: &mut StdRng) -> usize {
        let mut given_up = 0;
        for _ in 0..4 {
            nodes.shuffle(rng);
            for &node in &*nodes {
                let wanted = wanted(node, nodes, holders);
                for (shard, holder) in (0..).zip(&mut *holders) {
                    if wanted.contains(&shard) {
                        assert!(holder.is_none_or(|holder| holder == node));
                        *holder = Some(node);
                    } else if holder.take_if(|holder| *holder == node).is_some() {
                        given_up += 1;
                    }
                }
            }
        }
        given_up
    }

    #[test]
    fn shards_end_evenly_spread_and_only_a_newcomers_share_moves() {
        let mut rng = StdRng::seed_from_u64(1);
        for shards in 1..=20 {
            let (mut nodes, mut holders) = (Vec::new(), vec![None; shards]);
            for newcomer in 0..40 {
                let joins = nodes.len() < 2 || (nodes.len() < 9 && rng.random_bool(0.6));
                if joins {
                    nodes.push(rng.random_range(0..1000) * 100 + newcomer);
                } else {
                    let dead = nodes.pop();
                    (holders.iter_mut().filter(|holder| **holder == dead)).for_each(|h| *h = None);
                }
                let given_up = settle(&mut nodes, &mut holders, &mut rng);
                assert!(given_up <= usize::from(joins) * shards / nodes.len());
                assert!(holders.iter().all(Option::is_some));
                for &node in &nodes {
                    let held = holders
                        .iter()
                        .filter(|&&holder| holder == Some(node))
                        .count();
                    assert!((shards / nodes.len()..=shards.div_ceil(nodes.len())).contains(&held));
                }
            }
        }
    }
}
