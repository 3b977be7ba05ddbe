//! Maps in which a name may appear only once. The usual parsers would keep the last value, and lose a tensor unseen.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::fault::{Outcome, fault};

pub(super) fn insert_new<T>(map: &mut BTreeMap<String, T>, name: String, value: T) -> Outcome<()> {
    if map.contains_key(&name) {
        return Err(fault!(Format, "the name `{name}` appears twice"));
    }
    map.insert(name, value);
    Ok(())
}

/// A map that refuses to be parsed from text that repeats a name.
#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct Unique<T>(pub(super) BTreeMap<String, T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Unique<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Unique(BTreeMap::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Unique<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = entries.next_entry()? {
            insert_new(&mut self.0, name, value).map_err(|fault| A::Error::custom(fault.problem))?;
        }
        Ok(self)
    }
}
