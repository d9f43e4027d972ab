//! Reading a record, and telling whether it is of Redis's present history.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use notahuman_protocol::id::ChallengeId;

use super::{
    Live, Record,
    record::{FIELDS, Fields},
    record_key, shard_of,
};
use crate::{
    Result,
    telemetry::{Peer, Traced},
};

/// How long a glance goes by the history that its shard was last seen in.
const GLANCE_FOR: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Sighting {
    history: Arc<str>,
    at: Instant,
}

impl Live {
    /// With `watch`, the challenge's id is published on [`super::SETTLED_CHANNEL`] when it leaves `PENDING`.
    pub async fn read(&self, id: ChallengeId, watch: bool) -> Result<Option<Record>> {
        let at = Instant::now();
        let (history, fields): (String, Fields) =
            self.redis.run(script!("read"), &[&record_key(&id)], |c| c.arg(watch).arg(&FIELDS)).await?;
        *self.shards[shard_of(&id)].last_seen.lock() = Some(Sighting { history: history.as_str().into(), at });
        Record::unpack(id, fields, &history)
    }

    /// Reads without a script, which costs Redis far less, and so may miss that the history has only just changed.
    /// A record for which `will_decide` holds must go on to a deciding script, which checks that. Any other is read again.
    pub async fn glance(&self, id: ChallengeId, will_decide: impl Fn(&Record) -> bool) -> Result<Option<Record>> {
        let last_seen = self.shards[shard_of(&id)].last_seen.lock().clone();
        if let Some(Sighting { history, .. }) = last_seen.filter(|seen| seen.at.elapsed() < GLANCE_FOR) {
            let mut read = redis::Cmd::with_capacity(8, 64);
            read.arg("HMGET").arg(record_key(&id)).arg(&FIELDS);
            let fields = self.redis.command(&read).traced(Peer::Redis, "read").await?;
            let record = Record::unpack(id.clone(), fields, &history)?;
            if record.as_ref().is_none_or(|record| !record.stale && will_decide(record)) {
                return Ok(record);
            }
        }
        Box::pin(self.read(id, false)).await
    }
}
