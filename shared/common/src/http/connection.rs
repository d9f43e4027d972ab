//! Accepting connections, receiving requests in bounded time and size, and draining.

use std::{
    io,
    net::IpAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::body::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{Edge, MAX_BODY, Workers};

const MAX_CONNECTIONS: usize = 20_000;
const MAX_HEAD: usize = 32 * 1024;
/// From a request's first byte to its last.
const RECEIVE_WITHIN: Duration = Duration::from_millis(29_500);
/// Longer than common proxies keep an idle connection, so that it is they who close it and no request is caught.
const IDLE_FOR: Duration = Duration::from_secs(130);
const DRAIN_WITHIN: Duration = Duration::from_secs(8);

/// Serves until `draining` is cancelled, and then finishes the requests in progress.
pub async fn serve(listener: TcpListener, workers: Workers, edge: Arc<Edge>, draining: CancellationToken) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accept = async || (room.clone().acquire_owned().await, listener.accept().await);
    while let Some((place, accepted)) = draining.run_until_cancelled(accept()).await {
        // A stream belongs to the runtime that made it, so it goes to its worker as a plain socket.
        match accepted.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok((stream, peer)) => {
                let (edge, draining) = (edge.clone(), draining.child_token());
                workers.spawn(async move {
                    if let Ok(stream) = TcpStream::from_std(stream) {
                        serve_one(stream, peer.ip(), &edge, draining).await;
                    }
                    drop(place);
                });
            }
            Err(cause) => {
                tracing::warn!(%cause, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(DRAIN_WITHIN, workers.finish()).await;
}

async fn serve_one(stream: TcpStream, peer: IpAddr, edge: &Edge, draining: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let phase = &Mutex::new(Phase::Receiving(Instant::now()));
    let service = hyper::service::service_fn(|request: hyper::Request<Incoming>| async move {
        let (parts, body) = request.into_parts();
        phase.lock().begin_receiving();
        let body = receive(body).await?;
        *phase.lock() = Phase::Answering;
        let response = edge.answer(peer, parts, body).await;
        *phase.lock() = Phase::Idle(Instant::now());
        Ok::<_, io::Error>(response)
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    // Watching for a hang-up would take a second read buffer for each request. Every handler has a deadline instead.
    builder.max_buf_size(MAX_HEAD).header_read_timeout(None).writev(false).half_close(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(Watched { stream, phase }), service));
    let mut overdue = pin!(overdue(phase));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = &mut overdue => return,
        () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// The whole body, or `None` if it is too large.
async fn receive(mut body: Incoming) -> io::Result<Option<Bytes>> {
    if body.size_hint().lower() <= MAX_BODY as u64 {
        match Limited::new(&mut body, MAX_BODY).collect().await {
            Ok(collected) => return Ok(Some(collected.to_bytes())),
            Err(error) if !error.is::<LengthLimitError>() => return Err(io::Error::other(error)),
            Err(_) => {}
        }
    }
    // Closing with data unread resets the connection, and the client would never see why. So read on, briefly.
    let discard = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = tokio::time::timeout(Duration::from_millis(250), discard).await;
    Ok(None)
}

#[derive(Clone, Copy)]
enum Phase {
    Idle(Instant),
    Receiving(Instant),
    Answering,
}

impl Phase {
    fn begin_receiving(&mut self) {
        if let Self::Idle(_) = self {
            *self = Self::Receiving(Instant::now());
        }
    }
}

/// Resolves once the client has taken too long. One timer serves all of a connection's requests.
async fn overdue(phase: &Mutex<Phase>) {
    loop {
        let now = Instant::now();
        let deadline = match *phase.lock() {
            Phase::Idle(since) => since + IDLE_FOR,
            Phase::Receiving(since) => since + RECEIVE_WITHIN,
            Phase::Answering => now + RECEIVE_WITHIN,
        };
        if deadline <= now {
            return;
        }
        tokio::time::sleep_until(deadline.min(now + RECEIVE_WITHIN)).await;
    }
}

/// A stream that notes when a request's first byte arrives.
struct Watched<'a> {
    stream: TcpStream,
    phase: &'a Mutex<Phase>,
}

impl AsyncRead for Watched<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() {
            self.phase.lock().begin_receiving();
        }
        read
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
