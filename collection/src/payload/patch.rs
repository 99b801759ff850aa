//! Changes to a payload. The log holds them, so what each one does is part of the stored format.

use serde_json::{Map, Value};

use super::path::Step;
use super::{Document, FieldPath, MAX_PAYLOAD_BYTES, PayloadClass};
use crate::error::Cause;
use crate::stored::{Fields, put_text};

/// A path with `[]` copies a patch into every element. This bounds the memory that takes.
const COPIED_BYTES_MAX: usize = 16 * MAX_PAYLOAD_BYTES;

pub(crate) const MAX_REMOVED_PATHS: usize = 1024;

const SET: u8 = 1;
const REPLACE: u8 = 2;
const REMOVE: u8 = 3;

/// A change to a payload. It has no `Debug`, which keeps it out of logs.
#[derive(Clone)]
#[non_exhaustive]
pub enum Patch {
    /// Sets the top-level keys that it names, and keeps the others. A `null` removes its key.
    Set(Document),
    /// Like `Set`, within the objects at a path. It makes them where they are missing.
    SetAt(FieldPath, Document),
    /// Replaces the whole payload.
    Replace(Document),
    /// Removes the keys at these paths. One that ends in `[]` empties its array, and one that ends
    /// in an element's number does nothing.
    Remove(Vec<FieldPath>),
}

impl Patch {
    /// The class that its own document needs. A collection is raised to it even if no point takes
    /// the patch, or the class would show that one did. It refuses a patch that is too large.
    pub(crate) fn class(&self) -> Result<PayloadClass, Cause> {
        match self {
            Self::Set(new) | Self::SetAt(_, new) | Self::Replace(new) => {
                PayloadClass::holding(new.bytes())
            }
            Self::Remove(paths) if paths.len() > MAX_REMOVED_PATHS => Err(Cause::RemovedPaths),
            Self::Remove(_) => Ok(PayloadClass::default()),
        }
    }

    pub(crate) fn apply(&self, payload: &Document) -> Result<Document, Cause> {
        let (steps, new) = match self {
            Self::Set(new) => (&[][..], new),
            Self::SetAt(path, new) => (&path.0[..], new),
            Self::Replace(new) => return Ok(new.clone()),
            Self::Remove(paths) => {
                let mut root = payload.to_value();
                paths.iter().for_each(|path| remove(&mut root, &path.0));
                return Document::of(make_object(&mut root));
            }
        };
        let (mut root, members) = (payload.to_value(), new.to_map());
        let mut copies_left = COPIED_BYTES_MAX / new.bytes().max(1);
        set(&mut root, steps, &members, &mut copies_left)?;
        Document::of(make_object(&mut root))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let (kind, new, paths) = match self {
            Self::Set(new) => (SET, new, &[][..]),
            Self::SetAt(path, new) => (SET, new, std::slice::from_ref(path)),
            Self::Replace(new) => (REPLACE, new, &[][..]),
            Self::Remove(paths) => (REMOVE, &Document::default(), &paths[..]),
        };
        let mut bytes = vec![kind];
        new.encode(&mut bytes);
        bytes.extend((paths.len() as u32).to_le_bytes());
        (paths.iter()).for_each(|path| put_text(&path.to_string(), &mut bytes));
        bytes
    }

    /// Ignores what follows the patch.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let fields = &mut Fields(bytes);
        let ([kind], new) = (fields.array()?, Document::decode(fields)?);
        let paths: Result<Vec<_>, _> = (0..fields.u32()?).map(|_| fields.path()).collect();
        match (kind, &paths?[..]) {
            (SET, []) => Ok(Self::Set(new)),
            (SET, [path]) => Ok(Self::SetAt(path.clone(), new)),
            (REPLACE, []) => Ok(Self::Replace(new)),
            (REMOVE, paths) => Ok(Self::Remove(paths.to_vec())),
            _ => Err(Cause::UnknownFormat),
        }
    }
}

fn make_object(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("it has just been made one")
}

fn set(
    target: &mut Value,
    steps: &[Step],
    new: &Map<String, Value>,
    copies_left: &mut usize,
) -> Result<(), Cause> {
    match steps {
        [] => {
            *copies_left = copies_left.checked_sub(1).ok_or(Cause::PayloadSize)?;
            let members = make_object(target);
            for (key, value) in new {
                match value {
                    Value::Null => members.remove(key),
                    _ => members.insert(key.clone(), value.clone()),
                };
            }
            Ok(())
        }
        [Step::Key(key), rest @ ..] => {
            let inner = make_object(target).entry(key).or_insert(Value::Null);
            set(inner, rest, new, copies_left)
        }
        [step, rest @ ..] => {
            if !target.is_array() {
                *target = Value::Array(Vec::new());
            }
            children(target, step).try_for_each(|inner| set(inner, rest, new, copies_left))
        }
    }
}

fn remove(target: &mut Value, steps: &[Step]) {
    match (steps, target) {
        ([Step::Key(key)], Value::Object(members)) => drop(members.remove(key)),
        ([Step::EveryElement], Value::Array(elements)) => elements.clear(),
        ([] | [_], _) => {}
        ([step, rest @ ..], target) => children(target, step).for_each(|inner| remove(inner, rest)),
    }
}

fn children<'a>(value: &'a mut Value, step: &Step) -> impl Iterator<Item = &'a mut Value> {
    let one = |child: Option<&'a mut Value>| child.map(std::slice::from_mut);
    let children = match step {
        Step::Key(key) => one(value.get_mut(key)),
        Step::Element(index) => one(value.get_mut(index)),
        Step::EveryElement => value.as_array_mut().map(Vec::as_mut_slice),
    };
    children.into_iter().flatten()
}
