//! Events as CSV, streamed page by page.

use super::events::Query;
use axum::{body::Body, http::header, response::IntoResponse};
use futures_util::{StreamExt, stream};
use notahuman_common::Error;
use notahuman_events::feed::{Event, Filter};

use super::{Member, Page};

/// The challenge's id is left out: it is a credential, and exports get passed around.
const COLUMNS: [&str; 15] = [
    "created_at",
    "id",
    "kind",
    "result",
    "failure_reason",
    "mode",
    "site_id",
    "agent_id",
    "agent_name",
    "key_id",
    "method",
    "origin",
    "action",
    "intent",
    "request_id",
];

pub async fn csv(Member(v, access): Member) -> Page {
    let (feeds, owner) = (v.state.feeds.clone(), access.organization);
    let filter = Filter { limit: Some(200), ..Query::of(&v).filter()? };
    // Read before the answer begins, so that a wrong filter gets a page that says so.
    let first = feeds.list(owner, &filter).await?;
    let start = format!("\u{feff}{}\r\n{}", COLUMNS.join(","), rows(&first.events));
    // A later failure breaks the download off, so that part of an export never passes for all of it.
    let rest = stream::try_unfold(Filter { cursor: first.next_cursor, ..filter }, move |filter| {
        let feeds = feeds.clone();
        async move {
            if filter.cursor.is_none() {
                return Ok::<_, Error>(None);
            }
            let page = feeds.list(owner, &filter).await?;
            Ok(Some((rows(&page.events), Filter { cursor: page.next_cursor, ..filter })))
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"notahuman-events.csv\""),
    ];
    Ok((headers, Body::from_stream(stream::iter([Ok(start)]).chain(rest))).into_response())
}

fn rows(events: &[Event]) -> String {
    let row = |event| {
        let event = serde_json::json!(event);
        COLUMNS.map(|column| cell(event[column].as_str().unwrap_or_default())).join(",") + "\r\n"
    };
    events.iter().map(row).collect()
}

/// Quoted, with `'` before whatever could begin a formula. That is not only at the start: a spreadsheet set to split
/// at semicolons or tabs begins a new cell inside the quotes.
fn cell(text: &str) -> String {
    let mut cell = String::from('"');
    let mut may_begin = true;
    for c in text.chars() {
        if may_begin && "=+-@＝＋－＠".contains(c) {
            cell.push('\'');
        }
        may_begin = ",;\t\r\n".contains(c) || may_begin && (c == '"' || c.is_whitespace());
        cell.extend(std::iter::repeat_n(c, if c == '"' { 2 } else { 1 }));
    }
    cell + "\""
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn a_cell_keeps_its_text_and_is_no_formula_wherever_it_is_split(text in "[-=+@a\" ,;\t\n]{0,8}") {
            let cell = super::cell(&text);
            for piece in cell.split([',', ';', '\t', '\n']) {
                prop_assert!(!piece.trim_start_matches(['"', ' ']).starts_with(['=', '+', '-', '@']), "{}", cell);
            }
            prop_assert_eq!(cell[1..cell.len() - 1].replace("\"\"", "\"").replace('\'', ""), text);
        }
    }
}
