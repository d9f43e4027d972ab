//! Accepting connections, receiving requests in bounded time and size, and draining.

use std::{io, net::IpAddr, pin::pin, sync::Arc, time::Duration};

use axum::body::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1::Builder,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{
    Edge, MAX_BODY, Workers,
    patience::{Phase, Watched, overdue},
};

const MAX_CONNECTIONS: usize = 20_000;
const MAX_HEAD: usize = 32 * 1024;
const DRAIN_WITHIN: Duration = Duration::from_secs(8);

/// Serves until `draining` is cancelled, and then finishes the requests in progress.
pub async fn serve(listener: TcpListener, workers: Workers, edge: Arc<Edge>, draining: CancellationToken) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accept = async || (room.clone().acquire_owned().await, listener.accept().await);
    while let Some((place, accepted)) = draining.run_until_cancelled(accept()).await {
        // A stream belongs to the runtime that made it, so it goes to its worker as a plain socket.
        match accepted.and_then(|(stream, peer)| Ok((stream.into_std()?, peer.ip()))) {
            Ok((stream, peer)) => {
                let _ = stream.set_nodelay(true);
                let (edge, draining) = (edge.clone(), draining.child_token());
                workers.spawn(async move {
                    let Ok(stream) = TcpStream::from_std(stream) else { return };
                    serve_one(stream, peer, &edge, &draining).await;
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

async fn serve_one(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: IpAddr,
    edge: &Edge,
    draining: &CancellationToken,
) {
    let phase = &Mutex::new(Phase::Receiving(Instant::now()));
    let service = hyper::service::service_fn(|request: hyper::Request<Incoming>| {
        let (parts, body) = request.into_parts();
        // Unboxed, each future that it passes through would keep room for it until the answer.
        let parts = Box::new(parts);
        async move {
            phase.lock().begin_receiving();
            let body = receive(body).await?;
            *phase.lock() = Phase::Answering;
            let response = edge.answer(peer, parts, body).await;
            *phase.lock() = Phase::Idle(Instant::now());
            Ok::<_, io::Error>(response)
        }
    });
    let mut connection = pin!(http1().serve_connection(TokioIo::new(Watched { stream, phase }), service));
    let mut overdue = pin!(overdue(phase));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = &mut overdue => return,
        () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

fn http1() -> Builder {
    let mut builder = Builder::new();
    // Watching for a hang-up would take a second read buffer for each request. Every handler has a deadline instead.
    builder.max_buf_size(MAX_HEAD).header_read_timeout(None).writev(false).half_close(true);
    builder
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

#[cfg(test)]
mod tests {
    use axum::{Router, routing::get};
    use futures_util::{StreamExt, stream};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    /// What the server says to `request`, and after how many seconds it hangs up.
    async fn exchange(request: &str) -> (String, u64) {
        let part = async |number| {
            tokio::time::sleep(Duration::from_secs(60)).await;
            Ok::<_, io::Error>(format!("part {number}"))
        };
        let download = async move || axum::body::Body::from_stream(stream::iter(1..=5).then(part));
        let edge = Edge::new(Vec::new());
        edge.open(Router::new().route("/download", get(download)));
        let ((mut client, server), began, mut answer) = (duplex(4096), Instant::now(), String::new());
        client.write_all(request.as_bytes()).await.unwrap();
        serve_one(server, [127, 0, 0, 1].into(), &edge, &CancellationToken::new()).await;
        client.read_to_string(&mut answer).await.unwrap();
        (answer, began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_is_not_idle_until_its_download_is_over() {
        let (answer, seconds) = exchange("GET /download HTTP/1.1\r\nhost: a\r\n\r\n").await;
        assert!(answer.ends_with("part 5\r\n0\r\n\r\n"), "{answer}");
        assert_eq!(seconds, 5 * 60 + 130);
    }

    #[tokio::test(start_paused = true)]
    async fn half_a_request_is_cut_off() {
        assert_eq!(exchange("GET /download HTTP/1.1\r\nho").await, (String::new(), 29));
    }
}
