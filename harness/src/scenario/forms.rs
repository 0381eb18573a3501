//! Keys that may be written in more than one form.

use std::borrow::Cow;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// One value, or a list of them.
#[derive(Clone, Debug)]
pub struct Many<T>(pub Vec<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = match Value::deserialize(deserializer)? {
            Value::Array(values) if values.is_empty() => {
                return Err(Error::custom("this list is empty; name at least one"));
            }
            Value::Array(values) => values,
            value => vec![value],
        };
        values
            .into_iter()
            .map(T::deserialize)
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for Many<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}OrList", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()] })
    }
}

/// Keys of which one is enough, so that its value alone may stand for them.
pub trait HasMainKey {
    const MAIN_KEY: &str;
}

/// All of `T`'s keys, or only the value of its main one.
#[derive(Clone, Debug)]
pub struct OrShort<T>(pub T);

impl<'de, T: HasMainKey + DeserializeOwned> Deserialize<'de> for OrShort<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_any(EitherForm(PhantomData))
            .map(Self)
    }
}

struct EitherForm<T>(PhantomData<T>);

impl<'de, T: HasMainKey + DeserializeOwned> Visitor<'de> for EitherForm<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "a {0}, or keys with `{0}` among them", T::MAIN_KEY)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        T::deserialize(json!({ T::MAIN_KEY: text })).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(keys))
    }
}

impl<T: JsonSchema> JsonSchema for OrShort<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}OrShort", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<T>()] })
    }
}
