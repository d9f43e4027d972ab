//! The limits' names and defaults, and the operator's changes to them.

use std::{borrow::Cow, collections::HashMap, net::IpAddr, str::FromStr};

use anyhow::Context;
use ipnet::IpNet;
use notahuman_protocol::{Code, id::SiteId, policy::SubjectId};

use crate::{Error, network::parse_cidr};

macro_rules! limits {
    ($($variant:ident $name:literal $default:literal / $window:literal $counts:literal)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Limit { $($variant),+ }

        impl Limit {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }

            pub const fn default(self) -> u64 {
                match self { $(Self::$variant => $default),+ }
            }

            /// In seconds, from the first hit.
            pub const fn window(self) -> u64 {
                match self { $(Self::$variant => $window),+ }
            }

            pub const fn counts(self) -> &'static str {
                match self { $(Self::$variant => $counts),+ }
            }
        }
    };
}

limits! {
    ChallengesNetwork "challenges.network" 120 / 60 "challenges created from a network, without the site's secret"
    ChallengesRead "challenges.read" 600 / 60 "challenges read from a network"
    VerifyNetwork "verify.network" 240 / 60 "proofs and simulations from a network"
    VerifyChallenge "verify.challenge" 30 / 60 "proofs for one challenge"
    VerifyAgent "verify.agent" 600 / 60 "valid, permitted proofs by an agent"
    VerifySite "verify.site" 600 / 60 "valid, permitted proofs for a site, by agents that no allow rule names; the agents of one organisation or directory host get at most 10 of its last tenth"
    GateAgent "gate.agent" 6000 / 60 "signed requests by an agent at one site's gate"
    GatePass "gate.pass" 60_000 / 60 "requests on a pass by an agent at one site's gate"
    QuotasTenant "quotas.tenant" 10_000 / 3600 "windows of hourly and daily quotas begun by the agents of an organisation or a directory host"
    UsageTenant "usage.tenant" 2000 / 60 "new rows of usage that a tenant's requests cause at one replica; further ones are counted with no agent and no action, and nothing is refused"
    EventsTenant "events.tenant" 4_000_000 / 60 "bytes in the events of valid, permitted proofs by the agents of an organisation or a directory host; a usual event has 450"
    RefusalsTenant "refusals.tenant" 500_000 / 60 "bytes in the events of spends and signed requests refused to an organisation, or without its secret to a network"
    DirectoryNetwork "directory.network" 600 / 60 "key directories fetched for a network, but for refreshes"
    DirectoryRefreshes "refreshes.network" 600 / 60 "key directories that were once good, fetched again for a network, counted by each replica"
    DirectoryFailures "directory.failures" 10 / 60 "failed fetches from one host for one network, of URLs that `directory.host` counts"
    DirectoryHost "directory.host" 30 / 60 "failed fetches from one host, but of its well-known directory and refreshes"
    DirectoryAll "directory.all" 6000 / 60 "key directories fetched in all, but for refreshes"
    LookupsNetwork "lookups.network" 600 / 60 "secrets, and at the gate site keys and agents' keys, that a replica must look up in Postgres for a network"
    TokensNetwork "tokens.network" 600 / 60 "token checks from a network, without the site's secret"
    TokensSite "tokens.site" 600 / 60 "genuine tokens checked for a site; it never refuses a first spend"
    TokensSpare "tokens.spare" 1 / 60 "checks of one good token that `tokens.site` does not refuse"
    JwksNetwork "jwks.network" 300 / 60 "JWKS reads from a network, counted by each replica"
    ManagementNetwork "management.network" 600 / 60 "management and event requests from a network"
    ManagementUser "management.user" 300 / 60 "management and event requests by an account, or by all the API keys of an organisation"
    AgentsUser "agents.user" 120 / 3600 "agents created by an organisation"
    KeysUser "keys.user" 300 / 3600 "keys activated for an organisation's agents"
    AuditUser "audit.user" 60_000_000 / 3600 "bytes in the audit entries of the sites that an organisation creates and edits"
    OrganizationsUser "organizations.user" 20 / 3600 "organisations created by an account"
    RegistrationNetwork "registration.network" 30 / 60 "keys sent with a registration token from a network"
    RegistrationAgent "registration.agent" 10 / 60 "keys sent with a registration token for an agent"
    WorkloadsNetwork "workloads.network" 1200 / 60 "keys sent with a platform's token from a network"
    WorkloadsAgent "workloads.agent" 3000 / 3600 "short-lived keys made for an agent"
    DomainsUser "domains.user" 120 / 3600 "checks of a domain that an organisation asks for"
    MailRecipient "mail.recipient" 10 / 3600 "messages of one kind to an e-mail address"
    MailUser "mail.user" 100 / 3600 "messages that an account causes to be sent to other addresses"
    ExportsUser "exports.user" 10 / 3600 "exports begun by an account"
    AuthNetwork "auth.network" 30 / 60 "sign-ups, sign-ins and password changes from a network"
    SigninFailures "signin.failures" 10 / 60 "failed sign-ins to an e-mail address from one network"
    SigninCodes "signin.codes" 20 / 3600 "wrong second-factor codes for an account"
    SigninStrangers "signin.strangers" 100 / 3600 "failed sign-ins to an e-mail address from networks that never signed in to it"
}

impl Limit {
    pub fn refusal(self) -> Error {
        let wait = if self.window() > 60 { "up to an hour" } else { "60 seconds" };
        refusal(self.name(), format!("The limit `{}` is used up. Wait {wait} and try again.", self.name()))
    }
}

/// The 429 of the limit `name`.
pub fn refusal(name: &'static str, message: impl Into<Cow<'static, str>>) -> Error {
    metrics::counter!("notahuman_rate_limited_total", "limit" => name).increment(1);
    Code::RateLimited.because(message).with("limit", name).into()
}

/// `name=N` and `name@subject=N`, comma-separated.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    general: HashMap<Limit, u64>,
    by_id: HashMap<Limit, HashMap<String, u64>>,
    by_network: Vec<(Limit, IpNet, u64)>,
}

impl Overrides {
    pub fn general(&self, limit: Limit) -> u64 {
        self.general.get(&limit).copied().unwrap_or(limit.default())
    }

    pub fn for_id(&self, limit: Limit, id: &str) -> u64 {
        self.by_id.get(&limit).and_then(|ids| ids.get(id)).copied().unwrap_or_else(|| self.general(limit))
    }

    /// The narrowest range that holds the address decides.
    pub fn for_address(&self, limit: Limit, address: IpAddr) -> u64 {
        let ranges = self.by_network.iter().filter(|(name, range, _)| *name == limit && range.contains(&address));
        ranges.max_by_key(|(_, range, _)| range.prefix_len()).map_or_else(|| self.general(limit), |(_, _, max)| *max)
    }
}

impl FromStr for Overrides {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut overrides = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (target, max) = entry.rsplit_once('=').with_context(|| format!("`{entry}` is not name=N"))?;
            let max = max.trim().parse().ok().filter(|max| *max > 0);
            let max = max.with_context(|| format!("`{entry}` needs a whole number above 0"))?;
            let (name, subject) =
                target.split_once('@').map_or((target, None), |(name, subject)| (name, Some(subject.trim())));
            let limit =
                *Limit::ALL.iter().find(|limit| limit.name().eq_ignore_ascii_case(name.trim())).with_context(|| {
                    let names: Vec<_> = Limit::ALL.iter().map(|limit| limit.name()).collect();
                    format!("there is no limit `{name}`; the limits are {}", names.join(", "))
                })?;
            let Some(subject) = subject else {
                overrides.general.insert(limit, max);
                continue;
            };
            let wrong = |kind| format!("in `{entry}`, expected {kind} after the @");
            let id = match limit.name().rsplit('.').next() {
                Some("network" | "read") => {
                    overrides.by_network.push((limit, parse_cidr(subject).with_context(|| wrong("a CIDR"))?, max));
                    continue;
                }
                Some("site") => subject.parse::<SiteId>().with_context(|| wrong("a site id"))?.into(),
                Some("agent" | "pass") => subject.parse::<SubjectId>().with_context(|| wrong("an agent id"))?.into(),
                Some("user" | "host" | "tenant") => subject.to_ascii_lowercase(),
                _ => anyhow::bail!("`{name}` cannot be set for one subject"),
            };
            overrides.by_id.entry(limit).or_default().insert(id, max);
        }
        Ok(overrides)
    }
}
