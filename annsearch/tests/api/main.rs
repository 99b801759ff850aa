//! Tests of the public API, on seeded synthetic data.

mod building;
mod edge_cases;
mod filters;
mod formats;
mod privacy;
mod recall;
mod store;
mod updates;
