//! Roles, as values and as the types by which a handler asks for one.

use std::str::FromStr;

use notahuman_protocol::Invalid;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use utoipa::ToSchema;

/// A `viewer` reads, but no secret or challenge id. An `editor` also changes sites and agents. An `owner` may do anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Editor,
    Owner,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Viewer, Self::Editor, Self::Owner];
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Role {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let role = Self::ALL.into_iter().find(|role| role.to_string().eq_ignore_ascii_case(text.trim()));
        role.ok_or_else(|| Invalid::new("expected viewer, editor or owner"))
    }
}

impl<'de> Deserialize<'de> for Role {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

/// The least that a handler asks of its caller.
pub trait Requirement: Send + Sync {
    const ROLE: Role;
    const TAKES_API_KEYS: bool = true;
}

/// Only with one of these does a handler get the author that every write takes.
pub trait MayWrite: Requirement {}

pub struct Viewer;
pub struct Editor;
pub struct Owner;
/// An owner who is a person, and not an API key.
pub struct SignedInOwner;

impl Requirement for Viewer {
    const ROLE: Role = Role::Viewer;
}

impl Requirement for Editor {
    const ROLE: Role = Role::Editor;
}

impl Requirement for Owner {
    const ROLE: Role = Role::Owner;
}

impl Requirement for SignedInOwner {
    const ROLE: Role = Role::Owner;
    const TAKES_API_KEYS: bool = false;
}

impl MayWrite for Editor {}
impl MayWrite for Owner {}
impl MayWrite for SignedInOwner {}
