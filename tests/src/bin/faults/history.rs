//! What the clients asked and were told, and when the faults were.

use std::{collections::HashMap, time::Instant};

use crate::nemesis::Fault;

#[derive(Default)]
pub struct History {
    pub requests: Vec<Request>,
    /// When each agent's revocation was answered, by its index.
    pub revocations: HashMap<usize, Instant>,
}

/// A proof or a spend.
#[derive(Debug)]
pub struct Request {
    /// Its `X-Request-Id`, which its event carries.
    pub id: String,
    pub challenge: String,
    pub agent: usize,
    /// The idempotency key of a spend.
    pub spender: Option<String>,
    /// A spend sent again with the same key, which may only repeat an answer.
    pub is_retry: bool,
    pub sent: Instant,
    pub ended: Instant,
    pub answer: Answer,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Yes(String),
    /// An error code.
    No(String),
    /// A 503.
    Unknown,
    /// The connection broke.
    Lost,
}

/// From just before a fault until service was back.
pub struct Window {
    pub fault: Fault,
    pub from: Instant,
    pub until: Instant,
}
