//! Sends the commands of all the requests that are ready in one write.
//!
//! Left to itself, the library's connection is woken by each command and writes it at once. Every write then costs
//! both sides their system calls, and Redis an append to its file.

use futures_util::{StreamExt, stream::FuturesUnordered};
use redis::{
    Cmd, Pipeline, RedisFuture, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use tokio::sync::{mpsc, oneshot};

const MAX_CALLS: usize = 256;

type Caller = oneshot::Sender<RedisResult<Vec<Value>>>;

/// The connection closes when the last clone is dropped. It takes no transactions.
#[derive(Clone)]
pub(super) struct Batched {
    /// As long as there are requests in progress, at most.
    queue: mpsc::UnboundedSender<(Vec<Cmd>, Caller)>,
    db: i64,
}

impl Batched {
    pub fn new(connection: MultiplexedConnection) -> Self {
        let ((queue, mut calls), db) = (mpsc::unbounded_channel(), connection.get_db());
        tokio::spawn(async move {
            let mut in_flight = FuturesUnordered::new();
            loop {
                let first = tokio::select! {
                    biased;
                    Some(()) = in_flight.next() => continue,
                    call = calls.recv() => call,
                };
                let Some(first) = first else { return };
                // The other tasks that are ready go first, and add theirs. With none, this is no wait.
                tokio::task::yield_now().await;
                let rest = std::iter::from_fn(|| calls.try_recv().ok()).take(MAX_CALLS - 1);
                in_flight.push(send(connection.clone(), std::iter::once(first).chain(rest).collect()));
            }
        });
        Self { queue, db }
    }

    async fn call(&self, commands: Vec<Cmd>) -> RedisResult<Vec<Value>> {
        let (caller, answer) = oneshot::channel();
        let _ = self.queue.send((commands, caller));
        answer.await.map_err(std::io::Error::other)?
    }
}

async fn send(mut connection: MultiplexedConnection, calls: Vec<(Vec<Cmd>, Caller)>) {
    let (mut pipeline, mut callers) = (Pipeline::with_capacity(calls.len()), Vec::with_capacity(calls.len()));
    for (commands, caller) in calls {
        callers.push((commands.len(), caller));
        commands.into_iter().for_each(|command| _ = pipeline.add_command(command));
    }
    // A command that Redis refuses has its error as its value, so only a broken connection fails them all.
    let mut answers = connection.send_packed_commands(&pipeline, 0, pipeline.len()).await.map(Vec::into_iter);
    for (count, caller) in callers {
        let own = answers.as_mut().map(|answers| answers.take(count).collect());
        let _ = caller.send(own.map_err(|error| error.clone()));
    }
}

impl ConnectionLike for Batched {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async { Ok(self.call(vec![command.clone()]).await?.pop().expect("each command has an answer")) })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        _: usize,
        _: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        assert!(!pipeline.is_transaction());
        Box::pin(self.call(pipeline.cmd_iter().cloned().collect()))
    }

    fn get_db(&self) -> i64 {
        self.db
    }
}
