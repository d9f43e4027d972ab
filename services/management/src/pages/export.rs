//! Lists as CSV, streamed page by page.

use axum::{body::Body, http::header, response::IntoResponse};
use futures_util::{StreamExt, future::OptionFuture, stream};
use notahuman_common::Error;
use notahuman_events::feed::Filter;
use serde::Serialize;
use serde_json::Value;

use super::{Member, Page, events::Query};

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
    let (feeds, owner, filter) = (v.state.feeds.clone(), access.organization, Query::of(&v).filter()?);
    let read = move |cursor: Option<String>| {
        let (feeds, filter) =
            (feeds.clone(), Filter { cursor: cursor.or(filter.cursor.clone()), limit: Some(200), ..filter.clone() });
        async move { feeds.list(owner, &filter).await.map(|page| (page.events, page.next_cursor)) }
    };
    download("events", &COLUMNS, read).await
}

/// `read` gives the rows at a cursor, and the next cursor. A column names a field, or with `/` a field's field.
pub async fn download<Row, Cursor, Read>(
    name: &str,
    columns: &'static [&'static str],
    read: impl Fn(Option<Cursor>) -> Read + Send + 'static,
) -> Page
where
    Row: Serialize,
    Cursor: Send + 'static,
    Read: Future<Output = Result<(Vec<Row>, Option<Cursor>), Error>> + Send + 'static,
{
    let text = move |(rows, next): (Vec<Row>, _)| (rows.iter().map(|row| line(columns, row)).collect::<String>(), next);
    // Read before the answer begins, so that a wrong filter gets a page that says so.
    let (first, next) = text(read(None).await?);
    let start = format!("\u{feff}{}\r\n{first}", columns.join(",").replace('/', "_"));
    // A later failure breaks the download off, so that part of an export never passes for all of it.
    let rest = stream::try_unfold(next, move |cursor| {
        let page = cursor.map(|cursor| read(Some(cursor)));
        async move { OptionFuture::from(page).await.map(|page| page.map(text)).transpose() }
    });
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"notahuman-{name}.csv\"")),
    ];
    Ok((headers, Body::from_stream(stream::iter([Ok(start)]).chain(rest))).into_response())
}

fn line(columns: &[&str], row: &impl Serialize) -> String {
    let row = serde_json::json!(row);
    let cells = columns.iter().map(|column| match column.split('/').fold(&row, |value, field| &value[field]) {
        Value::Null => cell(""),
        Value::String(text) => cell(text),
        other => cell(&other.to_string()),
    });
    cells.collect::<Vec<_>>().join(",") + "\r\n"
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
