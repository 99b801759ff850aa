//! Random requests, each with what the model says of it.

use std::sync::Arc;

use rand::prelude::*;
use serde_json::json;

use super::model::{Points, check_retrieval, check_search};
use crate::engine::{Engine, Reply, Task};
use crate::error::Cause;
use crate::stored::Write;
use crate::{Document, Filter, MAX_EFFORT, Page, Patch, Point, PointId, Query, Retrieval, Scroll};

pub(super) const DIMENSION: usize = 3;
const KEYS: [&str; 2] = ["a", "b"];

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

/// A tag from a few under one of two keys, and now and then enough to raise the payload class.
fn payload(rng: &mut StdRng, is_plain: bool) -> Document {
    if is_plain {
        return Document::default();
    }
    let filler = "x".repeat(if rng.random_ratio(1, 3_000) { 270 } else { 0 });
    let key = KEYS.choose(rng).unwrap();
    let payload = json!({*key: format!("t{}", rng.random_range(0..4)), "filler": filler});
    Document::from_map(payload.as_object().unwrap()).unwrap()
}

/// A filter that columns answer or one that needs a scan, and the points that it matches.
fn filter(rng: &mut StdRng, points: &Points) -> (Filter, Points) {
    let (key, tag) = (
        KEYS.choose(rng).unwrap(),
        format!("t{}", rng.random_range(0..4)),
    );
    let (kind, is_negated) = (
        ["value", "text"].choose(rng).unwrap(),
        rng.random_ratio(1, 4),
    );
    let clause = if is_negated { "must_not" } else { "must" };
    let filter = json!({clause: {"key": key, "match": {*kind: tag}}});
    let member = format!(r#""{key}":"{tag}""#);
    let mut matching = (**points).clone();
    matching.retain(|_, point| point.payload.as_json().contains(&member) != is_negated);
    (Filter::from_json(&filter).unwrap(), Arc::new(matching))
}

fn set_in(point: &mut Point, new: &Document) {
    let mut members = point.payload.to_map();
    members.extend(new.to_map());
    point.payload = Document::from_map(&members).unwrap();
}

/// Makes a write of any kind, and returns how it went and the points after it. A plain collection
/// gets no payloads.
pub(super) fn write(
    rng: &mut StdRng,
    engine: &Engine,
    mut points: Points,
    is_plain: bool,
) -> (Result<(), Cause>, Points) {
    let (new, kind) = (payload(rng, is_plain), rng.random_range(0..20));
    let patch = Patch::Set(new.clone());
    let outcome = match kind {
        _ if !engine.is_loaded() => blind_writes(rng, engine, &mut points, is_plain),
        0 => {
            let (filter, matching) = filter(rng, &points);
            Arc::make_mut(&mut points).retain(|id, _| !matching.contains_key(id));
            engine.delete_matching(&filter)
        }
        1 => {
            let (filter, matching) = filter(rng, &points);
            let model = Arc::make_mut(&mut points);
            (matching.keys()).for_each(|id| set_in(model.get_mut(id).unwrap(), &new));
            engine.patch_matching(&filter, &patch)
        }
        2 | 3 => {
            let ids: Vec<_> = ids(rng).into_iter().take(2).collect();
            let all_exist = ids.iter().all(|id| points.contains_key(id));
            let named = Arc::make_mut(&mut points)
                .values_mut()
                .filter(|point| ids.contains(&point.id));
            named.for_each(|point| set_in(point, &new));
            let change =
                |_, point: &mut Point| patch.apply(&point.payload).map(|p| point.payload = p);
            match engine.update(&ids, (ids.len(), patch.class().unwrap()), change) {
                Err(Cause::ByStoredData(_)) if !all_exist => Ok(()),
                outcome => outcome.inspect(|()| assert!(all_exist)),
            }
        }
        _ => blind_writes(rng, engine, &mut points, is_plain),
    };
    (outcome, points)
}

/// One or more writes in one record, of the kinds that a parked collection takes too.
fn blind_writes(
    rng: &mut StdRng,
    engine: &Engine,
    points: &mut Points,
    is_plain: bool,
) -> Result<(), Cause> {
    let (mut writes, model) = (Vec::new(), Arc::make_mut(points));
    for _ in 0..rng.random_range(1..=2) {
        writes.push(match rng.random_range(0..100) {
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
                let ids = ids(rng).into_iter();
                let point = |id| Point::new(id, vector(rng)).with_payload(payload(rng, is_plain));
                let new: Vec<_> = ids.map(point).collect();
                model.extend(new.iter().map(|point| (point.id, point.clone())));
                Write::upsert(&engine.layout, &new).unwrap()
            }
        });
    }
    engine.write(&Vec::from_iter(&writes))
}

/// Failures are the caller's to judge.
fn checking<T: 'static>(check: impl FnOnce(T) + Send + 'static) -> Reply<T> {
    Box::new(|outcome| drop(outcome.map(check)))
}

/// A read that checks its own answer against `points`.
pub(super) fn read(rng: &mut StdRng, points: Points, is_resident: bool) -> Task {
    let (filter, matching) = match rng.random() {
        true => filter(rng, &points),
        false => (Filter::default(), Arc::clone(&points)),
    };
    match rng.random_range(0..8) {
        0 | 1 => {
            let ids: Vec<_> = ids(rng).into_iter().take(50).collect();
            let retrieval = Retrieval::new(ids.clone());
            let check = move |found: Vec<_>| check_retrieval(&points, &ids, &found);
            Task::Retrieve(retrieval, checking(check))
        }
        2 => Task::Count(filter, checking(move |n| assert_eq!(n, matching.len()))),
        3 => {
            let (first, limit) = (ids(rng)[0], rng.random_range(1..40));
            let mut scroll = Scroll::new(limit);
            (scroll.offset, scroll.filter, scroll.with_vectors) = (Some(first), Some(filter), true);
            let check = move |page: Page| {
                let mut rest = matching.range(first..).map(|(_, point)| point);
                assert!(page.points.iter().eq(rest.by_ref().take(limit)));
                assert_eq!(page.next, rest.next().map(|point| point.id));
            };
            Task::Scroll(scroll, checking(check))
        }
        _ => {
            let mut query = Query::new(vector(rng), rng.random_range(1..20));
            (query.with_vectors, query.with_payloads) = (true, true);
            query.filter = Some(filter).filter(|filter| !filter.is_empty());
            query.effort = rng.random_ratio(1, 10).then_some(MAX_EFFORT);
            query.exact = rng.random_ratio(1, 10);
            let is_exact = is_resident || query.exact || query.effort.is_some();
            let asked = query.clone();
            let check = move |hits: Vec<_>| check_search(&matching, &asked, &hits, is_exact);
            Task::Search(query, checking(check))
        }
    }
}
