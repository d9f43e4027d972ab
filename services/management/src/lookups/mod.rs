//! What the management service asks of the outside world: DNS for domains, and platforms for their keys.

mod discovery;
mod dns;

use std::net::SocketAddr;

use discovery::Discovery;
use dns::Dns;
use notahuman_audit::Author;
use notahuman_common::{
    Result,
    limits::{Limit, Limits},
    outbound::Outbound,
};
use notahuman_protocol::{Mode, domain::Domain};
use notahuman_registry::{
    Registry,
    domains::{self, DomainClaim},
};

pub struct Lookups {
    pub(crate) discovery: Discovery,
    dns: Dns,
}

impl Lookups {
    /// With no `resolvers`, the system's are used.
    pub fn new(outbound: Outbound, resolvers: Vec<SocketAddr>) -> Self {
        Self { discovery: Discovery::new(outbound), dns: Dns::new(resolvers) }
    }

    /// An owner's check of a domain, which is an error unless the record is found.
    pub(crate) async fn prove_domain(
        &self,
        registry: &Registry,
        limits: &Limits,
        author: &Author,
        domain: &Domain,
    ) -> Result<DomainClaim> {
        let claim = domains::find(registry, author.organization, domain).await?;
        limits.by_id(Limit::DomainsUser, &author.organization.to_string(), Mode::Live).await?;
        let claim = self.check_domain(registry, author, &claim).await?;
        match claim.failure {
            Some(failure) => Err(failure.refusal(&claim).into()),
            None => Ok(claim),
        }
    }

    /// Looks for the domain's record now, and gives the domain as that leaves it.
    pub(crate) async fn check_domain(
        &self,
        registry: &Registry,
        author: &Author,
        claim: &DomainClaim,
    ) -> Result<DomainClaim> {
        domains::record_check(registry, author, claim, self.dns.find(&claim.record).await.err()).await
    }
}
