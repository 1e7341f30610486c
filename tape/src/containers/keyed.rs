//! [`Structure`] for maps and sets, which are walked by key.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use super::shapes::sorted;
use crate::scalar::structure::{Description, Source, Structure, Visitor, VisitorMut, Walked};

macro_rules! keyed {
    ([$($generics:tt)*] $keyed:ty, $value:ty, |$this:pat_param| $entries:expr, $values_mut:expr, $item:expr) => {
        impl<$($generics)*> Structure for $keyed where K: Structure + Ord {
            fn describe_type(description: &mut Description) {
                description.group("keys", K::describe_type);
                description.group("values", <$value>::describe_type);
            }

            fn visit_parts<'a>($this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
                let mut entries = $entries;
                visitor.skeleton().length::<(K, $value)>(entries.len())?;
                entries.try_for_each(|(key, value)| {
                    visitor.skeleton().key(key)?;
                    <$value>::visit_parts(value, visitor)
                })
            }

            #[allow(unused_variables, reason = "a set has no values")]
            fn visit_parts_mut<'a>($this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
                $values_mut.for_each(|value| <$value>::visit_parts_mut(value, visitor));
            }

            fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
                let entries = 0..source.skeleton().length::<(K, $value)>()?;
                entries.map(|_| Ok($item((source.skeleton().key::<K>()?, <$value>::read_parts(source)?)))).collect()
            }
        }
    };
}

keyed!([K, V: Structure] BTreeMap<K, V>, V, |map| map.iter(), map.values_mut(), std::convert::identity);
keyed!([K] BTreeSet<K>, (), |set| set.iter().map(|key| (key, &())), std::iter::empty(), |(key, ())| key);
keyed!(
    [K: Hash, V: Structure, H: BuildHasher + Default + 'static] HashMap<K, V, H>, V,
    |map| sorted(map), sorted(map).map(|(_, value)| value), std::convert::identity
);
keyed!(
    [K: Hash, H: BuildHasher + Default + 'static] HashSet<K, H>, (),
    |set| sorted(set.iter().map(|key| (key, &()))), std::iter::empty(), |(key, ())| key
);
