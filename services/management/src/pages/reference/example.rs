//! An example request for each operation, as a `curl` command. Words in capitals stand for the reader's own values.

use std::sync::LazyLock;

use notahuman_protocol::Origin;
use serde_json::Value;

use super::{Operation, list, members, text};

/// By operation id, what the OpenAPI file cannot tell: a `query`, `headers`, and a `body` or a `form`.
static EXAMPLES: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("examples.json")).expect("the examples are JSON"));

impl Operation {
    pub(super) fn example(&self, issuer: &Origin) -> String {
        let example = &EXAMPLES[text(self.spec, "operationId")];
        let placeholder = |step: &str| step.strip_prefix('{').map(|name| name.trim_end_matches('}').to_uppercase());
        let path: Vec<_> = self.path.split('/').map(|step| placeholder(step).unwrap_or(step.to_owned())).collect();
        let query = example["query"].as_str().map(|query| format!("?{query}")).unwrap_or_default();
        let method = if self.method == "get" { String::new() } else { format!("-X {} ", self.method.to_uppercase()) };
        let mut lines = vec![format!("curl {method}'{issuer}{}{query}'", path.join("/"))];
        if let Some((scheme, _)) = members(&self.spec["security"][0]).next() {
            lines.push(match scheme.as_str() {
                "site" => "-u SITE_KEY:SECRET".to_owned(),
                "session" => "-H 'authorization: Bearer ACCESS_TOKEN'".to_owned(),
                other => format!("-H 'authorization: Bearer {}'", other.to_uppercase()),
            });
        }
        lines.extend(list(&example["headers"]).iter().filter_map(Value::as_str).map(|header| format!("-H '{header}'")));
        lines.extend(list(&example["form"]).iter().filter_map(Value::as_str).map(|field| format!("-d {field}")));
        if let Some(body) = example.get("body") {
            lines.extend(["-H 'content-type: application/json'".to_owned(), format!("-d '{body}'")]);
        }
        lines.join(" \\\n  ")
    }
}
