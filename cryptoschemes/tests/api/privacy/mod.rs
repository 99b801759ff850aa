//! Mistakes that leave every answer right and give secrets away. Each test looks at the bytes that a
//! server gets. Keys are random, and each test fails by chance in fewer than one run of a million.

mod attachments;
mod bntm;
mod emvp;
mod freshness;
mod metadata;
mod sap;
