//! Settings. They arrive as text and are checked here, so that an error names the setting and never quotes a password.

use std::{fmt::Display, net::SocketAddr, ops::RangeInclusive, path::PathBuf, str::FromStr};

use anyhow::{Context, Result, anyhow, ensure};
use ipnet::IpNet;
use notahuman_accounts::{
    SignInSettings, company,
    mail::{Mailer, Smtp},
    oidc::{self, Company},
    supabase::Supabase,
};
use notahuman_challenges::signing_keys::MAX_TOKEN_TTL;
use notahuman_common::{
    limits::Limits,
    network::parse_cidr,
    stores::{Redis, nats::NatsUrl, postgres},
};
use notahuman_protocol::Origin;
use sqlx::PgPool;

macro_rules! settings {
    ($($field:ident $name:literal $help:literal)+) => {
        #[derive(Clone, clap::Args)]
        pub struct Settings {
            $(
                #[arg(long, global = true, env = concat!("NOTAHUMAN_", $name), hide_env_values = true, value_name = "VALUE", help = $help)]
                pub $field: Option<String>,
            )+
            /// Set by `dev`, for when there is no mail server.
            #[arg(skip)]
            pub prints_mail: bool,
        }

        /// The settings, each with its name.
        struct Named<'a> { $($field: Setting<'a>),+ }

        impl Settings {
            /// Each setting's name, less the prefix, and meaning.
            pub const TABLE: &[(&str, &str)] = &[$(($name, $help)),+];

            fn named(&self) -> Named<'_> {
                Named { $($field: Setting::new(concat!("NOTAHUMAN_", $name), &self.$field)),+ }
            }
        }
    };
}

settings! {
    public_url "PUBLIC_URL" "The issuer: the origin at which the world reaches this deployment. Required"
    listen "LISTEN" "`host:port` to serve on. Default `127.0.0.1:8080`"
    metrics_listen "METRICS_LISTEN" "`host:port` for Prometheus's `/metrics`. Off if unset"
    database_url "DATABASE_URL" "Postgres 14 or later. Required"
    redis_url "REDIS_URL" "Redis 7 or later, or Valkey, with `maxmemory-policy noeviction`. Required"
    nats_url "NATS_URL" "NATS 2.9 or later, with JetStream. Required by verify, token and events"
    nats_creds_file "NATS_CREDS_FILE" "A NATS user's `.creds` file, to use instead of credentials in the URL"
    nats_replicas "NATS_REPLICAS" "Copies of the stream, when it is first made: 3 for a JetStream cluster. Default 1"
    keys_file "KEYS_FILE" "The signing keys, made by `keys init` and re-read when they change. Required by verify and token"
    trusted_proxies "TRUSTED_PROXIES" "CIDRs, comma-separated, whose `X-Forwarded-For` is believed. None by default"
    limits "LIMITS" "`name=N,…`; `name@subject=N` sets a limit for one site id, agent id or CIDR"
    limit_scale "LIMIT_SCALE" "Multiplies every limit but failed sign-ins. Default 1"
    challenge_ttl "CHALLENGE_TTL" "Seconds that a challenge lives, up to 3600. Default 300"
    token_ttl "TOKEN_TTL" "Seconds that a token lives, up to 3600. Default 600"
    signup "SIGNUP" "`open` (default), or `closed` for no new account but those that the operator adds or admits. Accounts that exist stay"
    passwords "PASSWORDS" "`on` (default), or `off` for only company sign-in"
    smtp_url "SMTP_URL" "The mail server, such as `smtps://user:password@host`. Without one, no mail is sent"
    mail_from "MAIL_FROM" "The sender, such as `Example <verify@example.com>`. Required with `SMTP_URL`"
    oidc_issuer "OIDC_ISSUER" "The URL of an OpenID Connect provider, for company sign-in"
    oidc_client_id "OIDC_CLIENT_ID" "This deployment's client there"
    oidc_client_secret "OIDC_CLIENT_SECRET" "That client's secret, unless it is a public one"
    oidc_domains "OIDC_DOMAINS" "Domains, comma-separated, whose verified addresses get an account by company sign-in although sign-up is closed"
    supabase_url "SUPABASE_URL" "A Supabase project's URL, to use its accounts instead of the built-in ones"
    supabase_key "SUPABASE_KEY" "That project's publishable (anon) key"
    outbound_allow "OUTBOUND_ALLOW" "Origins, comma-separated, that key directories and the issuers of trusts may use although private, plain HTTP or on another port. Any stranger can aim a fetch at them"
    webhook_allow "WEBHOOK_ALLOW" "Origins, comma-separated, that webhooks may use although private, plain HTTP or on another port. Any owner can aim a delivery at them"
    dns_servers "DNS_SERVERS" "Addresses, comma-separated and with an optional `:port`, of the resolvers that domains are checked with. The system's by default"
    retention_days "RETENTION_DAYS" "Days that events are kept. Default 90"
    max_backlog "MAX_BACKLOG" "Events that may wait in Redis for NATS, at about 500 bytes each. Default 2000000"
    log "LOG" "`error`, `warn`, `info` (default), or `debug` for a line for each request"
}

struct Setting<'a> {
    name: &'static str,
    value: Option<&'a str>,
}

impl<'a> Setting<'a> {
    fn new(name: &'static str, value: &'a Option<String>) -> Self {
        Self { name, value: value.as_deref().map(str::trim).filter(|value| !value.is_empty()) }
    }

    fn read<T, E: Display>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>> {
        self.value.map(parse).transpose().map_err(|why| anyhow!("{} is not valid: {why:#}", self.name))
    }

    fn required<T, E: Display>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T> {
        self.read(parse)?.with_context(|| format!("{} is not set", self.name))
    }

    fn list<T, E: Display>(&self, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>> {
        let items = |text: &str| text.split(',').filter(|item| !item.trim().is_empty()).map(&parse).collect();
        Ok(self.read(items)?.unwrap_or_default())
    }

    fn number<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>, default: T) -> Result<T> {
        let expected = format!("expected a number from {} to {}", range.start(), range.end());
        Ok(self
            .read(|text| text.parse().ok().filter(|number| range.contains(number)).ok_or(expected))?
            .unwrap_or(default))
    }
}

/// Nothing here connects to anything.
impl Settings {
    pub fn issuer(&self) -> Result<Origin> {
        self.named().public_url.required(issuer)
    }

    pub fn redis(&self) -> Result<Redis> {
        Ok(Redis::new(self.named().redis_url.required(str::parse)?))
    }

    pub fn rate_limits(&self, redis: Redis) -> Result<Limits> {
        let named = self.named();
        let overrides = named.limits.read(str::parse)?.unwrap_or_default();
        Ok(Limits::new(redis, overrides, named.limit_scale.number(0.001..=1e9, 1.0)?))
    }

    /// In seconds: of a challenge, and of a token.
    pub fn lifetimes(&self) -> Result<(u32, u32)> {
        let named = self.named();
        Ok((named.challenge_ttl.number(1..=3600, 300)?, named.token_ttl.number(1..=MAX_TOKEN_TTL, 600)?))
    }

    pub fn backlog(&self) -> Result<u64> {
        self.named().max_backlog.number(32..=1_000_000_000, 2_000_000)
    }

    pub fn signup_is_open(&self) -> Result<bool> {
        Ok(self.named().signup.read(|text| either(text, "open", "closed"))?.unwrap_or(true))
    }

    pub fn database(&self) -> Result<PgPool> {
        let parse = |url: &str| {
            ensure!(url.starts_with("postgres"), "expected a URL such as postgres://user:password@host/database");
            Ok(url.parse()?)
        };
        Ok(postgres::pool(self.named().database_url.required(parse)?))
    }

    pub fn nats(&self) -> Result<(NatsUrl, usize)> {
        let named = self.named();
        let url: NatsUrl = named.nats_url.required(str::parse)?;
        let with_creds = named.nats_creds_file.read(|path| url.with_creds_file(path))?;
        Ok((with_creds.unwrap_or(url), named.nats_replicas.number(1..=5, 1)?))
    }

    pub fn keys_path(&self) -> Result<PathBuf> {
        self.named().keys_file.required(str::parse)
    }

    pub fn listen_address(&self) -> Result<SocketAddr> {
        Ok(self.named().listen.read(address)?.unwrap_or(([127, 0, 0, 1], 8080).into()))
    }

    pub fn metrics_address(&self) -> Result<Option<SocketAddr>> {
        self.named().metrics_listen.read(address)
    }

    pub fn proxies(&self) -> Result<Vec<IpNet>> {
        self.named().trusted_proxies.list(parse_cidr)
    }

    pub fn outbound_origins(&self) -> Result<Vec<Origin>> {
        self.named().outbound_allow.list(str::parse)
    }

    pub fn webhook_origins(&self) -> Result<Vec<Origin>> {
        self.named().webhook_allow.list(str::parse)
    }

    pub fn resolvers(&self) -> Result<Vec<SocketAddr>> {
        self.named().dns_servers.list(resolver)
    }

    pub fn retention(&self) -> Result<u32> {
        self.named().retention_days.number(1..=3650, 90)
    }

    pub fn log_level(&self, default: &str) -> Result<tracing::Level> {
        self.named().log.read(str::parse)?.map_or_else(|| Ok(default.parse()?), Ok)
    }

    pub fn supabase(&self) -> Result<Option<Supabase>> {
        let named = self.named();
        let web_url = |text: &str| {
            reqwest::Url::parse(text)
                .ok()
                .filter(|url| url.scheme().starts_with("http"))
                .ok_or("expected an https:// URL")
        };
        let client = |url: reqwest::Url| named.supabase_key.required(|key| Supabase::new(url.as_str(), key));
        named.supabase_url.read(web_url)?.map(client).transpose()
    }

    pub fn sign_in(&self) -> Result<SignInSettings> {
        let (supabase, company) = (self.supabase()?, self.company()?);
        let takes_passwords = self.named().passwords.read(|text| either(text, "on", "off"))?.unwrap_or(true);
        ensure!(
            supabase.is_none() || company.is_none(),
            "set NOTAHUMAN_OIDC_ISSUER or NOTAHUMAN_SUPABASE_URL, not both"
        );
        ensure!(
            takes_passwords || company.is_some(),
            "with NOTAHUMAN_PASSWORDS off, nobody could sign in without NOTAHUMAN_OIDC_ISSUER"
        );
        Ok(SignInSettings {
            supabase,
            company,
            mailer: self.mailer()?,
            signup_is_open: self.signup_is_open()?,
            takes_passwords,
        })
    }

    pub fn mailer(&self) -> Result<Option<Mailer>> {
        let named = self.named();
        let Some(url) = named.smtp_url.read(str::parse)? else {
            return Ok(self.prints_mail.then_some(Mailer::Printer));
        };
        let server =
            Smtp::new(url, named.mail_from.required(str::parse)?).context("NOTAHUMAN_SMTP_URL is not valid")?;
        Ok(Some(Mailer::Smtp(server.into())))
    }

    pub fn company(&self) -> Result<Option<Company>> {
        let named = self.named();
        let domains = named.oidc_domains.list(company::parse_domain)?;
        if named.oidc_issuer.value.is_none() && named.oidc_client_id.value.is_none() && domains.is_empty() {
            return Ok(None);
        }
        let (issuer, id) = (named.oidc_issuer.required(str::parse)?, named.oidc_client_id.required(str::parse)?);
        let secret = named.oidc_client_secret.value.map(|secret| secret.to_owned().into());
        Ok(Some(Company { client: oidc::Client::new(issuer, id, secret, &self.issuer()?)?, domains }))
    }
}

fn issuer(text: &str) -> Result<Origin> {
    let after_scheme = text.split_once("://").map_or(text, |(_, rest)| rest);
    ensure!(!after_scheme.trim_end_matches('/').contains(['/', '?', '#']), "it must be an origin, with no path");
    Ok(text.parse()?)
}

fn address(text: &str) -> Result<SocketAddr> {
    let mut addresses =
        std::net::ToSocketAddrs::to_socket_addrs(text).context("expected host:port, such as 0.0.0.0:8080")?;
    addresses.next().context("the host has no address")
}

fn resolver(text: &str) -> Result<SocketAddr> {
    let with_default_port = |_| text.trim().parse().map(|address| SocketAddr::new(address, 53));
    text.trim().parse().or_else(with_default_port).context("expected addresses such as 10.0.0.2 or 10.0.0.2:5353")
}

fn either(text: &str, yes: &str, no: &str) -> Result<bool> {
    ensure!([yes, no].iter().any(|word| word.eq_ignore_ascii_case(text)), "expected {yes} or {no}");
    Ok(yes.eq_ignore_ascii_case(text))
}
