//! The limits keep their default sizes under load, so that each costs what it costs a user. Their windows end early instead.

use std::{cell::Cell, rc::Rc};

use anyhow::Result;
use notahuman_common::{limits::Limit, stores::Redis};

use crate::Deployment;

/// Less than half of what `verify.site` allows.
const WORK_IN_A_WINDOW: u32 = 256;

pub struct ShortWindows {
    redis: Redis,
    end: redis::Cmd,
    work: Cell<u32>,
}

impl ShortWindows {
    /// For the counters of these limits, each for these subjects.
    pub fn new(deployment: &Deployment, counters: &[(Limit, &[String])]) -> Rc<Self> {
        let mut end = redis::cmd("DEL");
        for (limit, subjects) in counters {
            end.arg(Vec::from_iter(subjects.iter().map(|subject| format!("nh:limit:{}:{subject}", limit.name()))));
        }
        Rc::new(Self { redis: deployment.redis(), end, work: Cell::new(0) })
    }

    /// Notes one piece of work, and now and then ends the windows.
    pub async fn advance(&self) -> Result<()> {
        self.work.set((self.work.get() + 1) % WORK_IN_A_WINDOW);
        if self.work.get() == 0 {
            self.redis.command::<()>(&self.end).await?;
        }
        Ok(())
    }
}

/// The addresses that so many clients take in turn.
pub fn networks(clients: usize) -> Vec<String> {
    (0..clients.min(256)).map(|index| format!("198.19.0.{index}")).collect()
}
