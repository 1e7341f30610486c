//! Turns a value into a tree of CBOR values, without loss, and alike for equal values.

use std::any::type_name;

use ciborium::Value;
use serde::de::value::Error;
use serde::ser::{self, Serialize, Serializer};

type Result<T = Value> = std::result::Result<T, Error>;

/// Marks a `Some` whose content would read as `None`. CBOR assigns this tag no meaning.
pub const SOME: u64 = u64::from_be_bytes(*b"ampisome");

pub fn tree(value: &(impl Serialize + ?Sized)) -> Result {
    value.serialize(Encoder)
}

pub fn bytes(tree: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(tree, &mut bytes).expect("a tree of CBOR values can be written to memory");
    bytes
}

/// Whether `C` is a hash map or a hash set. Serde tells only a container's type, and all others keep their order.
fn is_unordered<C>() -> bool {
    let path = type_name::<C>().split('<').next().unwrap_or_default();
    path.ends_with("HashMap") || path.ends_with("HashSet")
}

/// An enum's variant is a map from its name to its content.
fn in_variant(variant: Option<&str>, content: Value) -> Value {
    match variant {
        Some(name) => Value::Map(vec![(name.into(), content)]),
        None => content,
    }
}

struct Encoder;

macro_rules! leaves {
    ($($method:ident $leaf:ty),*) => {$(
        fn $method(self, leaf: $leaf) -> Result {
            Ok(leaf.into())
        }
    )*};
}

impl Serializer for Encoder {
    type Ok = Value;
    type Error = Error;
    type SerializeSeq = Items;
    type SerializeTuple = Items;
    type SerializeTupleStruct = Items;
    type SerializeTupleVariant = Items;
    type SerializeMap = Pairs;
    type SerializeStruct = Pairs;
    type SerializeStructVariant = Pairs;

    leaves!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128);
    leaves!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128);
    leaves!(serialize_bool bool, serialize_f32 f32, serialize_f64 f64);
    leaves!(serialize_char char, serialize_str &str, serialize_bytes &[u8]);

    fn serialize_none(self) -> Result {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, content: &T) -> Result {
        Ok(match tree(content)? {
            ambiguous @ (Value::Null | Value::Tag(SOME, _)) => Value::Tag(SOME, ambiguous.into()),
            plain => plain,
        })
    }

    fn serialize_unit(self) -> Result {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Result {
        Ok(name.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, content: &T) -> Result {
        tree(content)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, name: &str, content: &T) -> Result {
        Ok(in_variant(Some(name), tree(content)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items> {
        Ok(Items::default())
    }

    fn serialize_tuple(self, _: usize) -> Result<Items> {
        Ok(Items::default())
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Items> {
        Ok(Items::default())
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, name: &'static str, _: usize) -> Result<Items> {
        Ok(Items { variant: Some(name), items: Vec::new() })
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Pairs> {
        Ok(Pairs::default())
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Pairs> {
        Ok(Pairs::default())
    }

    fn serialize_struct_variant(self, _: &str, _: u32, name: &'static str, _: usize) -> Result<Pairs> {
        Ok(Pairs { variant: Some(name), pairs: Vec::new() })
    }

    fn collect_seq<C: IntoIterator<Item: Serialize>>(self, container: C) -> Result {
        let mut items = container.into_iter().map(|item| tree(&item)).collect::<Result<Vec<_>>>()?;
        if is_unordered::<C>() {
            items.sort_by_cached_key(bytes);
        }
        Ok(Value::Array(items))
    }

    fn collect_map<K: Serialize, V: Serialize, C: IntoIterator<Item = (K, V)>>(self, container: C) -> Result {
        let pairs = container.into_iter().map(|(key, value)| Ok((tree(&key)?, tree(&value)?)));
        let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
        if is_unordered::<C>() {
            pairs.sort_by_cached_key(|(key, _)| bytes(key));
        }
        Ok(Value::Map(pairs))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// A sequence or a tuple that is being written.
#[derive(Default)]
struct Items {
    variant: Option<&'static str>,
    items: Vec<Value>,
}

macro_rules! items {
    ($($trait:ident $method:ident),*) => {$(
        impl ser::$trait for Items {
            type Ok = Value;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                tree(item).map(|item| self.items.push(item))
            }

            fn end(self) -> Result {
                Ok(in_variant(self.variant, Value::Array(self.items)))
            }
        }
    )*};
}

items!(SerializeSeq serialize_element, SerializeTuple serialize_element);
items!(SerializeTupleStruct serialize_field, SerializeTupleVariant serialize_field);

/// A map or a struct that is being written.
#[derive(Default)]
struct Pairs {
    variant: Option<&'static str>,
    pairs: Vec<(Value, Value)>,
}

impl ser::SerializeMap for Pairs {
    type Ok = Value;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        tree(key).map(|key| self.pairs.push((key, Value::Null)))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let pair = self.pairs.last_mut().ok_or_else(|| <Error as ser::Error>::custom("a map's value has no key"))?;
        tree(value).map(|value| pair.1 = value)
    }

    fn end(self) -> Result {
        Ok(in_variant(self.variant, Value::Map(self.pairs)))
    }
}

macro_rules! fields {
    ($($trait:ident)*) => {$(
        impl ser::$trait for Pairs {
            type Ok = Value;
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, field: &T) -> Result<()> {
                ser::SerializeMap::serialize_entry(self, name, field)
            }

            fn end(self) -> Result {
                ser::SerializeMap::end(self)
            }
        }
    )*};
}

fields!(SerializeStruct SerializeStructVariant);
