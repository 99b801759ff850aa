//! Puts the plain values of a row back into their lists, structures and maps.

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;
use serde_json::Value;

use crate::files::record::Object;

/// One step from a top-level column down to a plain value.
#[derive(Clone)]
pub(super) enum Step {
    /// Null, unless the entry's definition level counts this step.
    Optional,
    /// Into an item of a list, which is empty unless the entry's definition level counts this step.
    Item,
    Member(String),
    /// The list that follows is of a map's keys and values.
    Map,
}

/// The steps to each plain column under `field`, in the file's order.
pub(super) fn paths(field: &Type) -> Vec<Vec<Step>> {
    let own = match field.get_basic_info().repetition() {
        Repetition::REQUIRED => None,
        Repetition::OPTIONAL => Some(Step::Optional),
        Repetition::REPEATED => Some(Step::Item),
    };
    prefixed(own, paths_inside(field))
}

fn paths_inside(field: &Type) -> Vec<Vec<Step>> {
    if field.is_primitive() {
        return vec![Vec::new()];
    }
    let is_repeated = |field: &Type| field.get_basic_info().repetition() == Repetition::REPEATED;
    match (field.get_basic_info().converted_type(), field.get_fields()) {
        (ConvertedType::LIST, [list]) if is_repeated(list) => match wrapped_item(list) {
            Some(item) => prefixed(Some(Step::Item), paths(item)),
            None => paths(list),
        },
        (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [entries]) if is_repeated(entries) => {
            prefixed(Some(Step::Map), paths(entries))
        }
        (_, members) => {
            let member = |name: &str| Some(Step::Member(name.to_owned()));
            let members = members.iter();
            (members.flat_map(|field| prefixed(member(field.name()), paths(field)))).collect()
        }
    }
}

/// Today's writers wrap each item in a group of one. Older ones repeat the item itself.
fn wrapped_item(list: &Type) -> Option<&Type> {
    let is_item = list.is_primitive() || list.name() == "array" || list.name().ends_with("_tuple");
    match (!is_item).then(|| list.get_fields())? {
        [item] => Some(item),
        _ => None,
    }
}

fn prefixed(step: Option<Step>, mut paths: Vec<Vec<Step>>) -> Vec<Vec<Step>> {
    for path in &mut paths {
        path.splice(..0, step.clone());
    }
    paths
}

/// Follows one entry's path, making what is missing, and returns the place for its value unless
/// that is null. `items` has the index in each list on the way.
pub(super) fn descend<'a>(
    mut value: &'a mut Value,
    path: &[Step],
    mut definition: i16,
    mut items: &[usize],
) -> Option<&'a mut Value> {
    for step in path {
        if matches!(step, Step::Item) && value.is_null() {
            *value = Value::Array(Vec::new());
        }
        if matches!(step, Step::Optional | Step::Item) {
            definition = (definition > 0).then_some(definition - 1)?;
        }
        match step {
            Step::Optional | Step::Map => {}
            Step::Item => {
                let (list, &item) = (value.as_array_mut()?, items.split_off_first()?);
                if list.len() == item {
                    list.push(Value::Null);
                }
                value = list.get_mut(item)?;
            }
            Step::Member(name) => {
                if value.is_null() {
                    *value = Value::Object(Object::new());
                }
                value = value.as_object_mut()?.entry(name).or_insert(Value::Null);
            }
        }
    }
    Some(value)
}

/// Turns the lists of keys and values along a path into objects, once all entries are in.
pub(super) fn fold_maps(value: &mut Value, path: &[Step]) {
    match (path, &mut *value) {
        ([Step::Optional, rest @ ..], _) => fold_maps(value, rest),
        ([Step::Item, rest @ ..], Value::Array(items)) => {
            items.iter_mut().for_each(|item| fold_maps(item, rest));
        }
        ([Step::Member(name), rest @ ..], Value::Object(members)) => {
            members
                .get_mut(name)
                .into_iter()
                .for_each(|member| fold_maps(member, rest));
        }
        ([Step::Map, ..], Value::Array(entries)) => {
            *value = Value::Object(entries.iter_mut().map(entry).collect());
            fold_maps(value, path);
        }
        ([Step::Map, Step::Item, Step::Member(_), rest @ ..], Value::Object(members)) => {
            members
                .values_mut()
                .for_each(|member| fold_maps(member, rest));
        }
        _ => {}
    }
}

fn entry(entry: &mut Value) -> (String, Value) {
    let mut take = |name| entry.get_mut(name).map(Value::take).unwrap_or_default();
    match (take("key"), take("value")) {
        (Value::String(key), value) => (key, value),
        (key, value) => (key.to_string(), value),
    }
}
