//! A thread for each core, on which a connection stays for life.
//!
//! Tasks that move between threads take their memory from one core's cache to another's, which cost up to a third of
//! a verification.

use std::{io, thread};

use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio_util::task::TaskTracker;

/// Each has its own connection to Redis, and a few can keep a Redis master busy.
const MAX_WORKERS: usize = 8;

/// The threads run until the process ends, as they also drive any Postgres connections that they opened.
pub struct Workers(Vec<(Handle, TaskTracker)>);

impl Workers {
    pub fn start() -> io::Result<Self> {
        let start_one = |_| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
            Ok((handle, TaskTracker::new()))
        };
        let count = thread::available_parallelism()?.get().min(MAX_WORKERS);
        (0..count).map(start_one).collect::<io::Result<_>>().map(Self)
    }

    /// Runs `task` on the thread that has the fewest.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (runtime, tasks) = self.0.iter().min_by_key(|(_, tasks)| tasks.len()).expect("there is a core");
        tasks.spawn_on(task, runtime);
    }

    /// Waits for every task.
    pub(super) async fn finish(self) {
        let finish = async |(_, tasks): (_, TaskTracker)| {
            tasks.close();
            tasks.wait().await;
        };
        join_all(self.0.into_iter().map(finish)).await;
    }
}
