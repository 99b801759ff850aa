//! Conditions on points, in Qdrant's filter language.

mod atoms;
mod instant;
mod parse;

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

pub(crate) use self::atoms::{Atom, Test, atoms_at};
use crate::point::StoredId;
use crate::{Error, FieldPath};

/// Which points a request is about. It has no `Debug`, which keeps it out of logs.
///
/// The host learns that a request has one, and whether it needs a pass over the payloads: for a
/// `text` or `nested` condition, or for a field that no filter has named before. It does not learn
/// the fields, the values, or how many points match.
#[derive(Clone)]
pub struct Filter(pub(crate) Condition);

/// The filter that matches every point.
impl Default for Filter {
    fn default() -> Self {
        Self(Condition::All(Vec::new()))
    }
}

impl Filter {
    /// Reads a filter as Qdrant's API writes it, such as
    /// `{"must": [{"key": "city", "match": {"value": "Oslo"}}]}`.
    pub fn from_json(filter: &Value) -> Result<Self, Error> {
        Ok(Self(parse::filter(filter)?))
    }

    /// Whether it has no condition at all, and so matches every point.
    pub fn is_empty(&self) -> bool {
        matches!(&self.0, Condition::All(conditions) if conditions.is_empty())
    }

    /// Matches the points that have a value at `path`.
    pub(crate) fn has_value(path: FieldPath) -> Self {
        Self(Condition::Not(Condition::Field(path, Test::IsEmpty).into()))
    }
}

#[derive(Clone)]
pub(crate) enum Condition {
    All(Vec<Condition>),
    AtLeast(usize, Vec<Condition>),
    Not(Box<Condition>),
    HasId(HashSet<StoredId>),
    /// One that a column can answer.
    Field(FieldPath, Test),
    /// One string has all of these words, of which there must be some.
    Words(FieldPath, BTreeSet<String>),
    /// One of the objects at the path meets the condition.
    Nested(FieldPath, Box<Condition>),
}

impl Condition {
    pub(crate) fn holds(&self, id: StoredId, payload: &Value) -> bool {
        let holds = |condition: &Self| condition.holds(id, payload);
        match self {
            Self::All(conditions) => conditions.iter().all(holds),
            Self::AtLeast(count, conditions) => {
                let met = conditions.iter().filter(|condition| holds(condition));
                met.take(*count).count() == *count
            }
            Self::Not(condition) => !holds(condition),
            Self::HasId(ids) => ids.contains(&id),
            Self::Field(path, test) => test.passes(&atoms_at(path, payload)),
            Self::Words(path, wanted) => {
                let values = path.values(payload).into_iter().flat_map(atoms::opened);
                let has_all = |text| words(text).is_superset(wanted);
                !wanted.is_empty() && values.filter_map(Value::as_str).any(has_all)
            }
            Self::Nested(path, condition) => (path.values(payload).into_iter())
                .any(|object| object.is_object() && condition.holds(StoredId::NONE, object)),
        }
    }

    /// The fields whose columns answer it, or `None` if its form needs the payloads themselves.
    pub(crate) fn fields(&self) -> Option<BTreeSet<&FieldPath>> {
        match self {
            Self::All(conditions) | Self::AtLeast(_, conditions) => {
                let each: Option<Vec<_>> = conditions.iter().map(Self::fields).collect();
                Some(each?.into_iter().flatten().collect())
            }
            Self::Not(condition) => condition.fields(),
            Self::HasId(_) => Some(BTreeSet::new()),
            Self::Field(path, _) => Some([path].into()),
            Self::Words(..) | Self::Nested(..) => None,
        }
    }
}

/// The runs of letters and digits, in lower case.
fn words(text: &str) -> BTreeSet<String> {
    let runs = text.split(|character: char| !character.is_alphanumeric());
    (runs.filter(|run| !run.is_empty()).map(str::to_lowercase)).collect()
}
