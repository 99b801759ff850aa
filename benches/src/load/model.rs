//! What one collection must hold, given the writes that were acknowledged.

use std::cell::Cell;
use std::collections::HashMap;

use anyhow::Result;
use rand::prelude::*;
use sottovec_client::Client;
use sottovec_client::api::{Payload, Point, PointId, Scroll};

pub(super) const DIMENSION: usize = 128;
/// Each owner's points fall into this many groups, for filters to choose from.
pub(super) const GROUPS: usize = 8;
const POINTS_PER_PAGE: usize = 10_000;

pub(super) struct Model {
    pub(super) name: String,
    owners: usize,
    /// By id. `None` is deleted.
    states: Vec<Cell<Option<State>>>,
}

/// Which of its owner's requests last wrote each part of a point.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    pub(super) version: u32,
    /// Set apart from the upsert, so that it does not hide the loss of one.
    pub(super) mark: u32,
}

impl Model {
    /// Every id is stored, at version 0.
    pub(super) fn new(name: String, ids: usize, owners: usize) -> Self {
        let states = vec![Cell::new(Some(State::default())); ids];
        Self {
            name,
            owners,
            states,
        }
    }

    pub(super) fn ids(&self) -> usize {
        self.states.len()
    }

    /// In order, whether they are stored or not.
    pub(super) fn ids_of(&self, owner: usize) -> impl Iterator<Item = usize> + use<> {
        (owner..self.ids()).step_by(self.owners)
    }

    pub(super) fn owner(&self, id: usize) -> usize {
        id % self.owners
    }

    /// Groups are about equal in size, even where an owner has fewer ids than there are groups.
    pub(super) fn group(&self, id: usize) -> usize {
        (id / self.owners + self.owner(id)) % GROUPS
    }

    pub(super) fn state(&self, id: usize) -> &Cell<Option<State>> {
        &self.states[id]
    }

    pub(super) fn expected(&self, id: usize) -> Option<Point> {
        Some(self.point(id, self.states[id].get()?))
    }

    pub(super) fn point(&self, id: usize, state: State) -> Point {
        let mut rng = SmallRng::seed_from_u64((id as u64) << 32 | u64::from(state.version));
        let mut point = Point::new(PointId::Integer(id as u64), vector(&mut rng));
        point.payload = self.payload(id, state);
        point
    }

    pub(super) fn payload(&self, id: usize, state: State) -> Payload {
        Payload::from_iter([
            ("owner".into(), self.owner(id).into()),
            ("group".into(), self.group(id).into()),
            ("version".into(), state.version.into()),
            ("mark".into(), state.mark.into()),
        ])
    }

    /// Reads the whole collection, and counts the points that are missing, stale or undeleted.
    pub(super) async fn count_differences(&self, client: &Client) -> Result<usize> {
        let (mut scroll, mut stored) = (Scroll::new(POINTS_PER_PAGE), HashMap::new());
        scroll.with_vector = true;
        loop {
            let page = client.scroll(&self.name, &scroll).await?;
            stored.extend(page.points.into_iter().map(|point| (point.id, point)));
            scroll.offset = page.next;
            if page.next.is_none() {
                break;
            }
        }
        let differs =
            |&id: &usize| stored.remove(&PointId::Integer(id as u64)) != self.expected(id);
        Ok((0..self.ids()).filter(differs).count() + stored.len())
    }
}

/// Whole numbers, which JSON carries exactly.
pub(super) fn vector(rng: &mut SmallRng) -> Vec<f32> {
    (0..DIMENSION).map(|_| rng.random::<u8>().into()).collect()
}
