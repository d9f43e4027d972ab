//! The files that are made from the Rust types and tables.

use std::{collections::BTreeMap, path::PathBuf};

use notahuman_audit::Action;
use notahuman_common::limits::Limit;
use notahuman_management_service::proxies::{Configuration, Proxy};
use notahuman_protocol::Code;
use notahuman_server::{openapi, settings::Settings};
use serde_json::{Map, Value, json};

use crate::root;

/// The bodies of the protocol proper, the token's claims and the bus message.
const SCHEMAS: &str = "NewChallenge Challenge Proof Verification Simulation TokenCheck CheckedToken SiteverifyRequest
    SiteverifyAnswer NewSite SiteChanges Site Policy NewAgent AgentChanges Agent NewKey Key Event ErrorBody TokenClaims
    BusMessage";

/// What each generated file should hold.
pub fn files() -> BTreeMap<PathBuf, String> {
    let api = openapi::document();
    let mut files = BTreeMap::from([(root().join("proto-json/openapi.json"), format!("{api:#}\n"))]);
    for name in SCHEMAS.split_whitespace() {
        files.insert(
            root().join(format!("proto-json/schemas/{name}.json")),
            standalone(name, &api["components"]["schemas"]),
        );
    }
    let errors = Code::ALL.iter().map(|code| format!("`{}` | {} | {}", code.as_str(), code.status(), code.advice()));
    let settings = Settings::TABLE.iter().map(|(name, meaning)| format!("`{name}` | {meaning}."));
    let limits = Limit::ALL.iter().map(|limit| {
        let window = if limit.window() == 60 { "minute" } else { "hour" };
        format!("`{}` | {}/{window} | {}", limit.name(), limit.default(), limit.counts())
    });
    let names = Vec::from_iter(Action::ALL.iter().filter_map(|action| action.as_str().split_once('.')));
    let actions = names.chunk_by(|one, next| one.0 == next.0).map(|group| {
        format!("`{}.` | {}", group[0].0, Vec::from_iter(group.iter().map(|(_, verb)| format!("`{verb}`"))).join(", "))
    });
    files.extend([
        with_table("docs/errors.md", "code | status | what to do", errors),
        with_table("docs/settings.md", "`NOTAHUMAN_…` | meaning", settings),
        with_table("docs/webhooks.md", "of | actions", actions),
        with_table("docs/limits.md", "name | default | counts", limits),
    ]);
    files.extend(Proxy::ALL.into_iter().flat_map(|proxy| [example(proxy, false), example(proxy, true)]));
    files
}

fn example(proxy: Proxy, is_optional: bool) -> (PathBuf, String) {
    let [issuer, origin] = &["127.0.0.1:8080", "localhost:3000"].map(|origin| origin.parse().unwrap());
    let action = &"access".parse().unwrap();
    let text = Configuration { proxy, issuer, site_key: "SITE_KEY", origin, action, is_optional }.text();
    let advice =
        "# Written by scripts/generate. A site's page in the dashboard has this filled in. Or change, in a copy:
#   127.0.0.1:8080         the issuer
#   SITE_KEY               the site's key
#   http://localhost:3000  the application's public origin
#   127.0.0.1:8000         the application
#
";
    (root().join("examples/gate").join(proxy.example(is_optional)), [advice, &text].concat())
}

/// A JSON Schema that carries all that it refers to.
fn standalone(name: &str, schemas: &Value) -> String {
    const PREFIX: &str = "#/components/schemas/";
    let (mut definitions, mut unread) = (Map::new(), vec![&schemas[name]]);
    assert!(schemas[name].is_object(), "there is no schema {name}");
    while let Some(schema) = unread.pop() {
        for (used, _) in schema.to_string().split(PREFIX).skip(1).filter_map(|rest| rest.split_once('"')) {
            if definitions.insert(used.to_owned(), schemas[used].clone()).is_none() {
                unread.push(&schemas[used]);
            }
        }
    }
    let mut schema = schemas[name].clone();
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["title"] = json!(name);
    schema["$defs"] = definitions.into();
    format!("{schema:#}\n").replace(PREFIX, "#/$defs/")
}

/// The page, with the rows of the table under `heading` replaced.
fn with_table(page: &str, heading: &str, rows: impl Iterator<Item = String>) -> (PathBuf, String) {
    let (path, heading) = (root().join(page), format!("| {heading} |\n"));
    let text = std::fs::read_to_string(&path).expect(page);
    let (before, rest) = text.split_once(&heading).unwrap_or_else(|| panic!("{page} has no table {heading}"));
    let after: String = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
    let rule = "| --- ".repeat(heading.matches('|').count() - 1);
    let rows: String = rows.map(|row| format!("| {row} |\n")).collect();
    (path, format!("{before}{heading}{rule}|\n{rows}{after}"))
}
