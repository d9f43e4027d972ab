//! How the parts of a record are stored. Replicas of two versions share them during an upgrade.
//!
//! A part is its struct's fields, packed by position, which therefore never change. What is added later follows them as a
//! JSON object. A replica that does not expect the object ignores it, and one that does takes its absence for an empty one.

use std::collections::BTreeMap;

use notahuman_common::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};

pub type Additions = BTreeMap<String, serde_json::Value>;

pub fn pack(fixed: &impl Serialize, additions: &Additions) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    postcard::to_extend(fixed, &mut bytes).expect("a record is plain data");
    if !additions.is_empty() {
        serde_json::to_writer(&mut bytes, additions).expect("a record is plain data");
    }
    bytes
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Additions)> {
    let (fixed, rest) = postcard::take_from_bytes(bytes).map_err(unreadable)?;
    let additions =
        if rest.is_empty() { Additions::new() } else { serde_json::from_slice(rest).map_err(unreadable)? };
    Ok((fixed, additions))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::unavailable("redis", format_args!("a record is unreadable: {cause}"))
}

/// Packs an agent as its id and name, which are all that the fixed fields have room for.
pub mod id_and_name {
    use notahuman_protocol::verification::Subject;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(agent: &Subject, serializer: S) -> Result<S::Ok, S::Error> {
        (&agent.id, &agent.name).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Subject, D::Error> {
        Deserialize::deserialize(deserializer).map(|(id, name)| Subject { id, name, domain: None })
    }
}
