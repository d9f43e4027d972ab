//! A delivery's body, and its signature.

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use notahuman_protocol::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::types::TEST;

pub(crate) fn body(kind: &str, items: &[Value]) -> String {
    let line = items.first().map(|first| describe(kind, first)).unwrap_or_default();
    let line = if items.len() > 1 { format!("{line} (and {} more)", items.len() - 1) } else { line };
    // The last three tell Slack to show the text as it is.
    let body = json!({
        "type": kind, "timestamp": Timestamp::now(), "text": as_slack_text(&line), "data": items,
        "mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
    });
    body.to_string()
}

fn describe(kind: &str, item: &Value) -> String {
    let text = |name: &str| item[name].as_str().unwrap_or_default();
    let named = |name: &Value, id: &Value| match (name.as_str(), id.as_str()) {
        (Some(name), Some(id)) => Some(format!("“{name}” ({id})")),
        (_, id) => id.map(str::to_owned),
    };
    let agent = named(&item["agent_name"], &item["agent_id"]).unwrap_or_else(|| "An unknown agent".to_owned());
    let (action, origin, mode) =
        (text("action"), text("origin"), if text("mode") == "test" { " in test mode" } else { "" });
    match kind {
        TEST => "This is a test from notahuman.".to_owned(),
        "proof.verified" => format!("{agent} was verified for {action} at {origin}{mode}"),
        "proof.rejected" => format!("{agent} was rejected for {action} at {origin}{mode}: {}", text("failure_reason")),
        "quota.exceeded" => format!("{agent} is over its quota for {action} at {}", text("site_id")),
        _ => {
            let actor = ["name", "id", "type"].into_iter().find_map(|part| item["actor"][part].as_str());
            let target = named(&item["target_name"], &item["target"]).unwrap_or_default();
            format!("{kind}: {target}, by {}", actor.unwrap_or_default())
        }
    }
}

/// One line, in which nothing is a mention or a labelled link.
fn as_slack_text(line: &str) -> String {
    let escaped = line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    // An invisible character keeps `@channel` from being one where a receiver looks for names.
    let words = escaped.split_whitespace();
    let words = words.map(|word| if is_address(word) { word.to_owned() } else { word.replace('@', "@\u{200b}") });
    words.collect::<Vec<_>>().join(" ")
}

/// Whether the word is a mail address, in quotes or before punctuation too.
fn is_address(word: &str) -> bool {
    word.trim_matches(|c: char| !c.is_alphanumeric()).split_once('@').is_some_and(|(name, domain)| {
        name.ends_with(char::is_alphanumeric)
            && domain.contains('.')
            && domain.chars().all(|c| c.is_alphanumeric() || matches!(c, '.' | '-'))
            && word.matches('@').count() == 1
    })
}

/// The headers of Standard Webhooks.
pub(crate) fn headers(secret: &[u8], id: Uuid, body: &str) -> [(&'static str, String); 4] {
    let now = Timestamp::now().seconds();
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), format!("{id}.{now}.{body}").as_bytes());
    [
        ("content-type", "application/json".to_owned()),
        ("webhook-id", id.to_string()),
        ("webhook-timestamp", now.to_string()),
        ("webhook-signature", format!("v1,{}", STANDARD.encode(signature))),
    ]
}

/// As the libraries of Standard Webhooks take it.
pub(crate) fn show_secret(secret: &[u8]) -> String {
    format!("whsec_{}", STANDARD.encode(secret))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_name_stays_text_on_one_line(name in "(<!channel>|<https://a\\.example\\|b>|@here|&lt;|\u{2028}|\n| |a){1,6}") {
            let item = json!({ "agent_name": name, "agent_id": "agent_a_0000" });
            let body: Value = serde_json::from_str(&super::body("proof.verified", &[item])).unwrap();
            let text = body["text"].as_str().unwrap();
            prop_assert!(!text.contains(['<', '>', '\n', '\u{2028}']) && !text.contains("@here"), "{}", text);
            prop_assert_eq!(text.matches("&amp;lt;").count(), name.matches("&lt;").count());
            prop_assert_eq!(&body["data"][0]["agent_name"], &name);
        }
    }
}
