//! Records that one step of a verification leaves for the next, which saves reading them when one process serves both.
//!
//! A record's terms and grant never change. All else about it may have, so it is good only on the way to a deciding
//! script, which checks that.

use std::{
    hash::{BuildHasher, RandomState},
    sync::OnceLock,
};

use notahuman_protocol::id::ChallengeId;
use parking_lot::Mutex;

use super::Record;

/// Many records are never taken, so each new one replaces whatever has its place. There are enough that most survive
/// an overload, when thousands of verifications are under way.
const PLACES: usize = 8192;

type Place = Mutex<Option<Box<Record>>>;

/// Keeps nothing until it is opened.
#[derive(Default)]
pub struct Handover {
    places: OnceLock<Vec<Place>>,
    hasher: RandomState,
}

impl Handover {
    pub fn open(&self) {
        self.places.get_or_init(|| (0..PLACES).map(|_| Place::default()).collect());
    }

    /// `record` must be as Redis has just stored it.
    pub fn leave(&self, record: Record) {
        if let Some(place) = self.place(&record.id) {
            *place.lock() = Some(Box::new(record));
        }
    }

    /// Gives a record once, so a second try at any step reads Redis.
    pub fn take(&self, id: &ChallengeId) -> Option<Record> {
        self.place(id)?.lock().take_if(|record| record.id == *id).map(|record| *record)
    }

    fn place(&self, id: &ChallengeId) -> Option<&Place> {
        Some(&self.places.get()?[self.hasher.hash_one(id.as_str()) as usize % PLACES])
    }
}
