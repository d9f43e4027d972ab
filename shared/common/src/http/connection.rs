//! Accepting connections, receiving requests in bounded time and size, and draining.

use std::{io, net::IpAddr, pin::pin, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    response::{IntoResponse, Response},
};
use http_body_util::{BodyExt, Limited};
use hyper::{
    body::{Body as _, Incoming},
    server::conn::http1::Builder,
};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{
    Endpoints, MAX_BODY, Workers,
    call::Arrival,
    layers::{App, app},
    memory::{self, ConnectionMemory},
    timeouts::{Phase, Watched, overdue},
};
use crate::{Error, fair::Shares, network::Network};

/// What is charged for an answer that is streamed, and so has no length: one part of it.
const STREAMED_PART: u64 = 512 * 1024;
const MAX_HEAD: usize = 32 * 1024;
const DRAIN_WITHIN: Duration = Duration::from_secs(8);
const CLOSE: HeaderValue = HeaderValue::from_static("close");

/// Serves until `draining` is cancelled, and then finishes the requests in progress.
///
/// It is neither generic nor async, so that hyper and the layers are compiled with this crate, and optimised as it is.
pub fn serve(
    endpoints: Endpoints,
    trusted_proxies: Vec<IpNet>,
    listener: TcpListener,
    workers: Workers,
    draining: CancellationToken,
) -> JoinHandle<()> {
    tokio::spawn(Server::new(app(endpoints), trusted_proxies).accept(listener, workers, draining))
}

struct Server<A> {
    app: A,
    trusted_proxies: Vec<IpNet>,
    connection_memory: Arc<Shares>,
}

impl<A: App> Server<A> {
    fn new(app: A, trusted_proxies: Vec<IpNet>) -> Arc<Self> {
        Arc::new(Self { app, trusted_proxies, connection_memory: memory::budget() })
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, workers: Workers, draining: CancellationToken) {
        let refused = metrics::counter!("notahuman_connections_refused_total");
        while let Some(accepted) = draining.run_until_cancelled(listener.accept()).await {
            // A stream belongs to the runtime that made it, so it goes to its worker as a plain socket.
            match accepted.and_then(|(stream, peer)| Ok((stream.into_std()?, peer.ip()))) {
                Ok((stream, peer)) => {
                    let Some(memory) = self.reserve_memory(peer) else {
                        refused.increment(1);
                        continue;
                    };
                    let _ = stream.set_nodelay(true);
                    let (this, draining) = (self.clone(), draining.child_token());
                    workers.spawn(async move {
                        let Ok(stream) = TcpStream::from_std(stream) else { return };
                        this.serve_one(stream, peer, memory, &draining).await;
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

    fn reserve_memory(&self, peer: IpAddr) -> Option<ConnectionMemory> {
        ConnectionMemory::open(&self.connection_memory, Network::of(peer, &HeaderMap::new(), &[]).tenant())
    }

    async fn serve_one(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: IpAddr,
        memory: ConnectionMemory,
        draining: &CancellationToken,
    ) {
        let (phase, memory) = (&Mutex::new(Phase::Receiving(Instant::now())), &Mutex::new(memory));
        let service = hyper::service::service_fn(|request| async move {
            phase.lock().begin_receiving();
            let mut response = self.answer(peer, request, phase, memory).await?.unwrap_or_else(over_its_share);
            if !memory.lock().finish() {
                response.headers_mut().insert(header::CONNECTION, CLOSE);
            }
            *phase.lock() = Phase::Idle(Instant::now());
            Ok::<_, io::Error>(response)
        });
        let mut connection = pin!(http1().serve_connection(TokioIo::new(Watched { stream, phase, memory }), service));
        let mut overdue = pin!(overdue(phase));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = &mut overdue => return,
            () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    /// `None` if the request's network has no room for the connection, or for the answer.
    async fn answer(
        &self,
        peer: IpAddr,
        mut request: Request<Incoming>,
        phase: &Mutex<Phase>,
        memory: &Mutex<ConnectionMemory>,
    ) -> io::Result<Option<Response>> {
        let network = Network::of(peer, request.headers(), &self.trusted_proxies);
        if !memory.lock().charge_to(network.tenant()) {
            return Ok(None);
        }
        let body = receive(request.body_mut()).await?;
        *phase.lock() = Phase::Answering;
        let (arrival, is_too_large) =
            (Arrival { network, uri: request.uri().clone(), body: body.clone() }, body.is_none());
        request.extensions_mut().insert(arrival);
        let request = request.map(|_| body.map_or_else(too_large, Body::from));
        let Ok(mut response) = self.app.clone().oneshot(request).await;
        if is_too_large {
            response.headers_mut().insert(header::CONNECTION, CLOSE);
        }
        let bytes = response.body().size_hint().exact().unwrap_or(STREAMED_PART);
        Ok(memory.lock().add(bytes as usize).then_some(response))
    }
}

/// A body that axum's extractors refuse with 413.
fn too_large() -> Body {
    Body::new(Limited::new(Body::from(" "), 0))
}

fn over_its_share() -> Response {
    let error = Error::unavailable("server", "a network has its share of the memory for connections");
    ([(header::CONNECTION, CLOSE)], error).into_response()
}

fn http1() -> Builder {
    let mut builder = Builder::new();
    // Watching for a hang-up would take a second read buffer for each request. Every handler has a deadline instead.
    builder.max_buf_size(MAX_HEAD).header_read_timeout(None).writev(false).half_close(true);
    builder
}

/// The whole body, or `None` if it is too large.
async fn receive(body: &mut Incoming) -> io::Result<Option<Bytes>> {
    // Parts are copied: each one that was kept, however short, would keep a whole read buffer.
    let mut whole = Vec::new();
    while whole.len() as u64 + body.size_hint().lower() <= MAX_BODY as u64 {
        let Some(frame) = body.frame().await else { return Ok(Some(whole.into())) };
        whole.extend_from_slice(&frame.map_err(io::Error::other)?.into_data().unwrap_or_default());
    }
    // Closing with data unread resets the connection, and the client would never see why. So read on, briefly.
    let discard = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = tokio::time::timeout(Duration::from_millis(250), discard).await;
    Ok(None)
}

#[cfg(test)]
mod tests {
    use axum::{
        Router,
        routing::{get, post},
    };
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
        let echo = async |headers: HeaderMap, body: String| format!("{:?} sent {body}", headers["host"]);
        let routes = Router::new().route("/download", get(download)).route("/echo", post(echo));
        let http = Server::new(routes, Vec::new());
        let ((mut client, server), began, mut answer) = (duplex(4096), Instant::now(), String::new());
        client.write_all(request.as_bytes()).await.unwrap();
        let peer = [127, 0, 0, 1].into();
        http.serve_one(server, peer, http.reserve_memory(peer).unwrap(), &CancellationToken::new()).await;
        client.read_to_string(&mut answer).await.unwrap();
        (answer, began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_download_outlasts_the_idle_limit() {
        let (answer, seconds) = exchange("GET /download HTTP/1.1\r\nhost: a\r\n\r\n").await;
        assert!(answer.ends_with("part 5\r\n0\r\n\r\n"), "{answer}");
        assert_eq!(seconds, 5 * 60);
    }

    #[tokio::test(start_paused = true)]
    async fn the_extractors_of_axum_see_the_headers_and_the_body() {
        let (answer, _) = exchange("POST /echo HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\nhi").await;
        assert!(answer.ends_with("\"a\" sent hi"), "{answer}");
        let (answer, _) = exchange("POST /echo HTTP/1.1\r\nhost: a\r\ncontent-length: 32001\r\n\r\n").await;
        assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_is_closed() {
        assert_eq!(exchange("GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").await.1, 130);
    }

    #[tokio::test(start_paused = true)]
    async fn half_a_request_is_cut_off() {
        assert_eq!(exchange("GET /download HTTP/1.1\r\nho").await, (String::new(), 29));
    }
}
