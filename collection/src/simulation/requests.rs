//! Random requests, each with what the model says of it.

use std::sync::Arc;

use rand::prelude::*;
use sottovec_annsearch::Layout;

use super::model::{Points, check_retrieval, check_search};
use crate::engine::Task;
use crate::stored::Write;
use crate::{Error, MAX_EFFORT, Point, PointId, Query};

pub(super) const DIMENSION: usize = 3;

fn vector(rng: &mut StdRng) -> Vec<f32> {
    let component = |_| f32::from(rng.random_range(-40..40_i8));
    (0..DIMENSION).map(component).collect()
}

/// Mostly a few ids out of a few, so that they collide, and now and then enough to fill a class.
fn ids(rng: &mut StdRng) -> Vec<PointId> {
    let (most, range) = if rng.random_ratio(1, 6) {
        (900, 2_000)
    } else {
        (8, 30)
    };
    let id = |rng: &mut StdRng| match rng.random_range(0..range) {
        number if number % 3 == 0 => PointId::Uuid(number.into()),
        number => PointId::Integer(number),
    };
    (0..rng.random_range(1..=most)).map(|_| id(rng)).collect()
}

/// A log record of one or more writes, and the points after it.
pub(super) fn writes(rng: &mut StdRng, layout: &Layout, mut points: Points) -> (Vec<u8>, Points) {
    let (mut record, model) = (Vec::new(), Arc::make_mut(&mut points));
    for _ in 0..rng.random_range(1..=2) {
        let write = match rng.random_range(0..100) {
            0 => {
                model.clear();
                Write::clear()
            }
            1..30 => {
                let ids = ids(rng);
                ids.iter().for_each(|id| drop(model.remove(id)));
                Write::delete(&ids).unwrap()
            }
            _ => {
                let new = ids(rng).into_iter().map(|id| Point::new(id, vector(rng)));
                let new: Vec<_> = new.collect();
                model.extend(new.iter().map(|point| (point.id, point.vector.clone())));
                Write::upsert(layout, &new).unwrap()
            }
        };
        record.extend(write.0);
    }
    (record, points)
}

/// A read that checks its own answer against `points`. Its failures are the caller's to judge.
pub(super) fn read(rng: &mut StdRng, points: Points, is_resident: bool) -> Task {
    if rng.random() {
        let ids: Vec<_> = ids(rng).into_iter().take(50).collect();
        let asked = ids.clone();
        let check = move |found: Result<Vec<_>, Error>| {
            found
                .iter()
                .for_each(|found| check_retrieval(&points, &asked, found));
        };
        return Task::Retrieve(ids, Box::new(check));
    }
    let mut query = Query::new(vector(rng), rng.random_range(1..20));
    query.with_vectors = true;
    query.effort = rng.random_ratio(1, 10).then_some(MAX_EFFORT);
    let (asked, is_exact) = (query.clone(), is_resident || query.effort.is_some());
    let check = move |hits: Result<Vec<_>, Error>| {
        hits.iter()
            .for_each(|hits| check_search(&points, &asked, hits, is_exact));
    };
    Task::Search(query, Box::new(check))
}
