//! New challenges are refused while every verify replica is half full, as their proofs would be refused later, at more cost.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use super::LoadGuard;
use crate::stores::Redis;

const LOOK_EVERY: Duration = Duration::from_millis(25);
/// How many looks a mark lasts for, and how many the other replicas get to answer [`BUSY`].
const LOOKS: u32 = 3;
/// Set by a verify replica that is half full.
const BUSY: &str = "nh:{load}:busy";
/// Set by one that is not, while another is. So nothing is written at usual times.
const ROOMY: &str = "nh:{load}:roomy";

impl LoadGuard {
    /// For verify. Never returns.
    pub async fn report_load(self: Arc<Self>, redis: Redis) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let mark = match self.in_progress.is_half_full() {
                true => BUSY,
                false if redis.command(redis::cmd("EXISTS").arg(BUSY)).await == Ok(true) => ROOMY,
                false => continue,
            };
            let lasts = (LOOKS * LOOK_EVERY).as_millis() as u64;
            let _ = redis.command::<()>(redis::cmd("SET").arg(mark).arg(1).arg("PX").arg(lasts)).await;
        }
    }

    /// For challenge. Never returns.
    pub async fn follow_load(self: Arc<Self>, redis: Redis) {
        let mut looks = 0;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let marks = redis.pipeline(redis::pipe().exists(BUSY).exists(ROOMY)).await;
            looks = if marks == Ok((true, false)) { LOOKS.min(looks + 1) } else { 0 };
            self.is_verify_behind.store(looks == LOOKS, Ordering::Relaxed);
        }
    }
}
