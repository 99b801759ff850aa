//! What requests mean, and their limits, apart from any collection.
//!
//! The proxy answers the same requests about encrypted and sharded collections, and has to answer
//! them alike. Applications need nothing of this module.

pub use crate::engine::mmr::pick as pick_by_mmr;
use crate::error::Cause;
use crate::{
    Error, Patch, Point, PointId, Query, Settings, VectorUpdate, point, reading, settings,
};

/// Checks that a collection can have this name.
pub fn check_name(name: &str) -> Result<(), Error> {
    Ok(settings::check_name(name)?)
}

/// Checks that a collection can have these settings.
pub fn check_settings(settings: &Settings) -> Result<(), Error> {
    settings.payload_class()?;
    Ok(settings.layout(0).map(drop)?)
}

/// Checks a search, and gives the number of nearest points that it must find.
pub fn check_query(query: &Query, dimension: usize) -> Result<usize, Error> {
    query.check(dimension)?;
    Ok(query.candidates())
}

/// Checks a write's point number `index`.
pub fn check_point(point: &Point, dimension: usize, index: usize) -> Result<(), Error> {
    point::check_vector(&point.vector, dimension, index)?;
    Ok(point.attachment().class().map(drop)?)
}

/// Checks the number of ids that an update names.
pub fn check_id_count(count: usize) -> Result<(), Error> {
    Ok(reading::check_id_count(count)?)
}

/// Changes a point's payload.
pub fn patch(point: &mut Point, patch: &Patch) -> Result<(), Error> {
    patch.class()?;
    point.payload = patch.apply(&point.payload)?;
    Ok(())
}

/// Changes a point's vectors.
pub fn update_vectors(point: &mut Point, update: &VectorUpdate) -> Result<(), Error> {
    Ok(update.apply(point)?)
}

/// The error for a request that needs this point.
pub fn no_such_point(id: PointId) -> Error {
    Cause::NoSuchPoint(id).into()
}

/// The error for a request that needs this collection.
pub fn no_such_collection(name: &str) -> Error {
    Cause::NotFound(name.into()).into()
}

/// The error for a request that would make a second collection of this name.
pub fn name_taken(name: &str) -> Error {
    Cause::AlreadyExists(name.into()).into()
}
