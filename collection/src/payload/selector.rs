//! Returning part of a payload.

use std::collections::BTreeMap;

use serde_json::Value;

use super::path::Step;
use super::{Document, FieldPath};

/// The parts of a payload that a reader wants. As in Qdrant, a path goes into an array by `[]`
/// only: `[0]` names nothing.
#[derive(Clone)]
pub struct Selector {
    named: Tree,
    keeps_named: bool,
}

/// Paths, joined where they start alike.
#[derive(Clone, Default)]
struct Tree {
    /// Whether a path ends here, and so names all that lies below.
    is_whole: bool,
    keys: BTreeMap<String, Tree>,
    elements: Option<Box<Tree>>,
}

impl Selector {
    /// Keeps only what these paths lead to.
    pub fn include(paths: &[FieldPath]) -> Self {
        Self::new(paths, true)
    }

    /// Keeps all but what these paths lead to.
    pub fn exclude(paths: &[FieldPath]) -> Self {
        Self::new(paths, false)
    }

    /// What it keeps of `payload`.
    pub fn apply(&self, payload: &Document) -> Document {
        let mut kept = payload.to_value();
        self.trim(&mut kept, &self.named);
        (kept.as_object()).map_or_else(Document::default, Document::of_any_depth)
    }

    fn new(paths: &[FieldPath], keeps_named: bool) -> Self {
        let mut named = Tree::default();
        paths.iter().for_each(|path| named.add(&path.0));
        Self { named, keeps_named }
    }

    fn trim(&self, value: &mut Value, tree: &Tree) {
        let keeps = |value: &mut Value, branch: Option<&Tree>| match branch {
            None => !self.keeps_named,
            Some(branch) if branch.is_whole => self.keeps_named,
            Some(branch) => {
                self.trim(value, branch);
                true
            }
        };
        match value {
            Value::Object(members) => members.retain(|key, value| keeps(value, tree.keys.get(key))),
            Value::Array(values) => values.retain_mut(|v| keeps(v, tree.elements.as_deref())),
            _ => {}
        }
    }
}

impl Tree {
    fn add(&mut self, steps: &[Step]) {
        match steps {
            [] => self.is_whole = true,
            [Step::Key(key), rest @ ..] => self.keys.entry(key.clone()).or_default().add(rest),
            [Step::EveryElement, rest @ ..] => self.elements.get_or_insert_default().add(rest),
            [Step::Element(_), ..] => {}
        }
    }
}
