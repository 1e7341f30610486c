//! Reads a value from the tree that [`encode`](super::encode) made of it.

use ciborium::Value;
use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer, StringDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

use super::encode::SOME;

pub struct Decoder(pub Value);

impl IntoDeserializer<'_, Error> for Decoder {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn map<'de>(pairs: Vec<(Value, Value)>) -> MapDeserializer<'de, impl Iterator<Item = (Decoder, Decoder)>, Error> {
    MapDeserializer::new(pairs.into_iter().map(|(key, value)| (Decoder(key), Decoder(value))))
}

/// Gives an integer as the narrowest type that holds it, since not every visitor takes 128 bits.
fn visit_integer<'de, V: Visitor<'de>>(integer: &Value, visitor: V) -> Result<V::Value, Error> {
    if let Ok(integer) = integer.deserialized() {
        visitor.visit_u64(integer)
    } else if let Ok(integer) = integer.deserialized() {
        visitor.visit_i64(integer)
    } else if let Ok(integer) = integer.deserialized() {
        visitor.visit_u128(integer)
    } else {
        visitor.visit_i128(integer.deserialized().map_err(Error::custom)?)
    }
}

impl<'de> Deserializer<'de> for Decoder {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Tag(SOME, content) => visitor.visit_some(Self(*content)),
            Value::Bool(flag) => visitor.visit_bool(flag),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Text(text) => visitor.visit_string(text),
            Value::Bytes(bytes) => visitor.visit_byte_buf(bytes),
            Value::Array(items) => SeqDeserializer::new(items.into_iter().map(Self)).deserialize_any(visitor),
            Value::Map(pairs) => map(pairs).deserialize_any(visitor),
            // Beyond 64 bits, an integer is a tag around its bytes.
            integer => visit_integer(&integer, visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            Value::Tag(SOME, content) => visitor.visit_some(Self(*content)),
            content => visitor.visit_some(Self(content)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Text(name) => visitor.visit_enum(StringDeserializer::new(name)),
            Value::Map(pairs) => visitor.visit_enum(MapAccessDeserializer::new(map(pairs))),
            _ => Err(Error::custom("an enum was expected")),
        }
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}
