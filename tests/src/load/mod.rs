//! The load generator. It shares the cores with what it measures, so it does as little as a client can.

mod http;
mod population;
mod usage;
mod windows;

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
pub use http::{Connection, field};
pub use population::{Flows, Population};
pub use usage::Process;
pub use windows::{ShortWindows, networks};

/// One client, which does the same piece of work again and again.
pub trait Worker {
    fn once(&mut self) -> impl Future<Output = anyhow::Result<()>>;
}

/// What one run of load did.
pub struct Run {
    /// Of each success, sorted.
    pub latencies: Vec<Duration>,
    pub elapsed: Duration,
}

impl Run {
    pub fn per_second(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// In milliseconds.
    pub fn percentile(&self, share: f64) -> f64 {
        self.latencies[((self.latencies.len() - 1) as f64 * share) as usize].as_secs_f64() * 1e3
    }
}

/// Keeps every worker busy for `duration`. The first failure ends the run.
pub async fn drive(workers: &mut [impl Worker], duration: Duration) -> anyhow::Result<Run> {
    let (began, has_failed) = (Instant::now(), &Cell::new(false));
    let runs = workers.iter_mut().map(async |worker| {
        let mut latencies = Vec::new();
        while began.elapsed() < duration && !has_failed.get() {
            let start = Instant::now();
            worker.once().await.inspect_err(|_| has_failed.set(true))?;
            latencies.push(start.elapsed());
        }
        Ok(latencies)
    });
    let mut latencies = join_all(runs).await.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat();
    latencies.sort_unstable();
    Ok(Run { latencies, elapsed: began.elapsed() })
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
