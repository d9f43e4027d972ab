//! Looking for a domain's TXT record.

use std::{net::SocketAddr, sync::OnceLock, time::Duration};

use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig},
    net::{NetError, runtime::TokioRuntimeProvider},
    proto::rr::RData,
};
use notahuman_registry::domains::{Failure, TxtRecord};
use tokio::time::timeout;
use tracing::instrument;

/// Short enough to leave a request the time to store the outcome.
const TIMEOUT: Duration = Duration::from_millis(1800);

pub struct Dns {
    /// Empty for the system's.
    servers: Vec<SocketAddr>,
    /// Built on first use, so that a machine with no resolver can run everything else.
    resolver: OnceLock<Option<TokioResolver>>,
}

impl Dns {
    pub fn new(servers: Vec<SocketAddr>) -> Self {
        Self { servers, resolver: OnceLock::new() }
    }

    #[instrument(name = "dns.lookup", skip_all, fields(otel.kind = "client"))]
    pub async fn find(&self, record: &TxtRecord) -> Result<(), Failure> {
        let build = || self.build().inspect_err(|cause| tracing::error!(%cause, "no resolver: set DNS_SERVERS")).ok();
        let resolver = self.resolver.get_or_init(build).as_ref().ok_or(Failure::DnsFailed)?;
        // The last dot keeps the machine's search domains out of it.
        let found = match timeout(TIMEOUT, resolver.txt_lookup(format!("{}.", record.name))).await {
            Ok(Ok(found)) => found,
            Ok(Err(error)) if error.is_no_records_found() => return Err(Failure::NoRecord),
            _ => return Err(Failure::DnsFailed),
        };
        let is_wanted = |data: &RData| matches!(data, RData::TXT(txt) if record.is(&txt.txt_data.concat()));
        if found.answers().iter().any(|answer| is_wanted(&answer.data)) { Ok(()) } else { Err(Failure::WrongValue) }
    }

    fn build(&self) -> Result<TokioResolver, NetError> {
        let server = |address: &SocketAddr| {
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            server.connections.iter_mut().for_each(|connection| connection.port = address.port());
            server
        };
        let mut builder = if self.servers.is_empty() {
            TokioResolver::builder_tokio()?
        } else {
            let config = ResolverConfig::from_name_servers(self.servers.iter().map(server).collect());
            TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
        };
        let options = builder.options_mut();
        // An owner who has just published the record must not be told an older answer.
        (options.cache_size, options.negative_max_ttl) = (0, Some(Duration::ZERO));
        (options.timeout, options.use_hosts_file) = (TIMEOUT / 2, ResolveHosts::Never);
        builder.build()
    }
}
