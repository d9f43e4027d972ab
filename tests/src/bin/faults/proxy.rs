//! A TCP proxy between one replica and one store, which can lose replies or everything.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Open,
    /// Requests arrive, and the connection is cut when the reply comes.
    CutsReplies,
    /// Nothing arrives and nothing is closed. A connection that has lost data is reset when the link opens.
    Partitioned,
}

pub struct Proxy {
    pub port: u16,
    pub link: watch::Sender<Link>,
}

impl Proxy {
    pub async fn to(store: u16) -> std::io::Result<Self> {
        let (listener, (link, state)) = (TcpListener::bind("127.0.0.1:0").await?, watch::channel(Link::Open));
        let port = listener.local_addr()?.port();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, store, state.clone()));
            }
        });
        Ok(Self { port, link })
    }
}

async fn carry(mut client: TcpStream, store: u16, mut state: watch::Receiver<Link>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", store)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 65_536], vec![0; 65_536]);
    loop {
        let (bytes, to, is_reply) = tokio::select! {
            read = client.read(&mut request) => (&request[..read?], &mut server, false),
            read = server.read(&mut reply) => (&reply[..read?], &mut client, true),
        };
        let link = *state.borrow();
        match link {
            Link::Partitioned => {
                return state.wait_for(|link| *link == Link::Open).await.map(drop).map_err(std::io::Error::other);
            }
            // One reply in a few, so that a new connection gets past its handshake and has something to lose.
            Link::CutsReplies if is_reply && rand::random_bool(0.1) => return Ok(()),
            _ if bytes.is_empty() => return Ok(()),
            _ => to.write_all(bytes).await?,
        }
    }
}
