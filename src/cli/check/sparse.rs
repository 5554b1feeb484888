//! Reads parts of a JSON text. As a tree, the whole can take a hundred times its size.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// About twice what the change of a fleet with the most nodes takes.
const LARGEST_TREE: usize = 400 << 20;

/// Whether the text is small enough as a tree. The weights are what `serde_json` allocates, at most.
pub fn fits(text: &str) -> bool {
    let weight = |byte| match byte {
        b'{' => 700,
        b'[' | b',' => 150,
        _ => 0,
    };
    text.bytes().map(weight).try_fold(LARGEST_TREE, usize::checked_sub).is_some()
}

pub trait Matters {
    fn matters(&self) -> bool;
}

/// Those elements of a list, or values of an object, that matter. The others are dropped as they are read.
pub struct Sifted<T>(pub Vec<T>);

impl<T> Default for Sifted<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de> + Matters> Deserialize<'de> for Sifted<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de> + Matters> Visitor<'de> for Sifted<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(element) = list.next_element()? {
            self.0.extend(Some(element).filter(T::matters));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, value)) = object.next_entry()? {
            self.0.extend(Some(value).filter(T::matters));
        }
        Ok(self)
    }
}

struct Members<F>(F);

impl<'de, F: Fn(&str) -> bool> Visitor<'de> for Members<F> {
    type Value = BTreeMap<String, &'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let first = list.next_element::<&RawValue>()?.filter(|first| first.get().starts_with('{'));
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(first.map(|first| members(first, self.0)).unwrap_or_default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found = BTreeMap::new();
        while let Some(entry) = object.next_entry::<String, _>()? {
            found.extend(Some(entry).filter(|(name, _)| self.0(name)));
        }
        Ok(found)
    }
}

/// The wanted members of an object. A list stands for its first element, as it does for a block.
pub fn members(raw: &RawValue, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<String, &RawValue> {
    raw.deserialize_any(Members(is_wanted)).unwrap_or_default()
}

pub fn member<'a>(raw: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    members(raw, |other| other == name).remove(name)
}
