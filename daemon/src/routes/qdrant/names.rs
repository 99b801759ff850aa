//! The names of a collection's vectors, which the engine or the keyring keeps as secret notes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sottovec_collection::Collection;

use crate::routes::reply::Refusal;

pub(super) const SPARSE_NAMES_MAX: usize = 16;

/// The notes are this as JSON, or empty for the default, so this is part of the stored format.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Names {
    /// Empty for the unnamed vector.
    pub(crate) dense: String,
    pub(super) sparse: BTreeMap<String, SparseSettings>,
}

/// Clients read these back, though nothing acts on them.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SparseSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    modifier: Option<Modifier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<SparseIndex>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Modifier {
    None,
    Idf,
}

#[derive(Deserialize, Serialize)]
struct SparseIndex {
    #[serde(skip_serializing_if = "Option::is_none")]
    full_scan_threshold: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_disk: Option<bool>,
    #[serde(skip_serializing)]
    datatype: Option<String>,
}

impl SparseSettings {
    pub(super) fn is_converted(&self) -> bool {
        let datatype = self
            .index
            .as_ref()
            .and_then(|index| index.datatype.as_deref());
        datatype.is_some_and(|datatype| datatype != "float32")
    }
}

pub(super) enum Kind {
    Dense,
    Sparse,
}

impl Names {
    pub(super) fn of(collection: &Collection) -> Self {
        Self::from_notes(collection.notes())
    }

    /// A program that embeds the engine may have left notes of its own, which name nothing.
    pub(crate) fn from_notes(notes: &str) -> Self {
        match notes {
            "" => Self::default(),
            notes => serde_json::from_str(notes).unwrap_or_default(),
        }
    }

    pub(super) fn to_notes(&self) -> String {
        if self.dense.is_empty() && self.sparse.is_empty() {
            return String::new();
        }
        serde_json::to_string(self).expect("its keys are strings")
    }

    pub(super) fn kind(&self, name: &str) -> Result<Kind, Refusal> {
        if name == self.dense {
            return Ok(Kind::Dense);
        }
        if self.sparse.contains_key(name) {
            return Ok(Kind::Sparse);
        }
        Err(Refusal::invalid(format!(
            "the collection has no {}; use its {}",
            described(name),
            described(&self.dense)
        )))
    }

    pub(super) fn missing_dense(&self) -> Refusal {
        Refusal::invalid(format!(
            "a point without the {} is not supported; give it one",
            described(&self.dense)
        ))
    }
}

fn described(name: &str) -> String {
    match name {
        "" => "unnamed vector".into(),
        _ => format!("vector named `{name:.64}`"),
    }
}
