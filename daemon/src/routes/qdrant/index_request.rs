//! The JSON body that indexes a field.

use serde::Deserialize;
use sottovec_collection::FieldPath;

use crate::routes::json::{self, Field};
use crate::routes::reply::Refusal;

const DATA_TYPES: [&str; 7] = [
    "keyword", "integer", "float", "bool", "datetime", "uuid", "text",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    field_name: Field<'a>,
    field_schema: Field<'a>,
}

/// In Qdrant these change which points match. The other keys change only its speed.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Schema<'a> {
    r#type: Field<'a>,
    tokenizer: Field<'a>,
    lowercase: Option<bool>,
    ascii_folding: Option<bool>,
    stopwords: Field<'a>,
    stemmer: Field<'a>,
    nested: Field<'a>,
}

/// The field, and the type to report for it.
pub(crate) fn parse(body: &[u8]) -> Result<(FieldPath, &'static str), Refusal> {
    let fields: Fields =
        json::object(body, r#"{"field_name": "city", "field_schema": "keyword"}"#)?;
    let path: Option<String> = fields.field_name.read("field_name", "a path")?;
    let path = path.ok_or_else(|| Refusal::invalid("`field_name` is missing; give a path"))?;

    let given = match fields.field_schema.raw() {
        Some(schema) if fields.field_schema.is_object() => {
            json::part::<Schema>(schema, "`field_schema`")?.into_type()?
        }
        _ => fields.field_schema,
    };
    let given: Option<String> = given.read("field_schema", "a type, or an object with a `type`")?;
    json::refuse_used([("a `geo` index", given.as_deref() == Some("geo"))])?;
    let known = DATA_TYPES
        .into_iter()
        .find(|&known| given.as_deref() == Some(known));
    let unknown = || {
        Refusal::invalid(format!(
            "`field_schema` must be one of {}",
            DATA_TYPES.join(", ")
        ))
    };
    Ok((path.parse()?, known.ok_or_else(unknown)?))
}

impl<'a> Schema<'a> {
    fn into_type(self) -> Result<Field<'a>, Refusal> {
        json::refuse_used([
            (
                "a `tokenizer` other than word",
                self.tokenizer.is_other_than("word"),
            ),
            ("`lowercase: false`", self.lowercase == Some(false)),
            ("`ascii_folding`", self.ascii_folding == Some(true)),
            ("`stopwords`", self.stopwords.is_given()),
            ("`stemmer`", self.stemmer.is_given()),
            ("a `nested` index", self.nested.is_given()),
        ])?;
        Ok(self.r#type)
    }
}
