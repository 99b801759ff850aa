//! Reading JSON into a tree of bounded size.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::routes::json;
use crate::routes::reply::Refusal;

/// serde_json gives this key a meaning of its own, and refuses it as an object's first. One rule for
/// every place is easier to live with.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// Takes each value, lists and objects too, from `values_left`. Gives `None` if they run out.
pub(super) fn parse(
    text: &str,
    what: &str,
    values_left: &mut usize,
) -> Result<Option<Value>, Refusal> {
    match Tree(values_left).deserialize(&mut serde_json::Deserializer::from_str(text)) {
        Ok(tree) => Ok(Some(tree)),
        Err(_) if *values_left == 0 => Ok(None),
        Err(error) => Err(json::bad_part(what, &error)),
    }
}

struct Tree<'a>(&'a mut usize);

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        *self.0 = (self.0.checked_sub(1)).ok_or_else(|| de::Error::custom("too many values"))?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = list.next_element_seed(Tree(self.0))? {
            elements.push(element);
        }
        Ok(elements.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = object.next_key::<String>()? {
            if key == RESERVED_KEY {
                return Err(de::Error::custom(format_args!(
                    "the key `{key}` is reserved; rename it"
                )));
            }
            members.insert(key, object.next_value_seed(Tree(self.0))?);
        }
        Ok(members.into())
    }
}
