//! Strict parsing of bodies and queries, with errors that name the field.

use notahuman_protocol::{Code, Object, Refusal};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

const NUL: &str = "must not contain a NUL character";

pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Postgres cannot store a NUL, and this escape is the only way to write one.
    if body.contains(&b'\\')
        && let Some(path) = serde_json::from_slice(body).ok().and_then(|value| path_to_nul(&value))
    {
        return Err(Code::ValidationFailed.at(path.trim_start_matches('.'), NUL));
    }
    serde_json::from_slice(body).map(|Object(value)| value).map_err(|error| {
        if !error.is_data() {
            return Code::ValidationFailed.at("", format_args!("it is not JSON ({error})"));
        }
        let problem = error.to_string();
        let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
        invalid_field(&path_to_failure::<Object<T>>(&mut serde_json::Deserializer::from_slice(body)), problem)
    })
}

/// Parses a query string or a form. A parameter with no value is absent.
pub fn parse_form<T: DeserializeOwned>(form: &[u8]) -> Result<T, Refusal> {
    let mut given = Vec::with_capacity(form.len() + 1);
    for pair in form.split(|byte| *byte == b'&') {
        match url::form_urlencoded::parse(pair).next().filter(|(_, value)| !value.trim().is_empty()) {
            Some((name, value)) if value.contains('\0') => return Err(Code::ValidationFailed.at(&name, NUL)),
            Some(_) => given.extend(pair.iter().chain(b"&")),
            None => {}
        }
    }
    serde_urlencoded::from_bytes(&given).map_err(|error| {
        let pairs = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(&given));
        invalid_field(&path_to_failure::<T>(pairs), &error.to_string())
    })
}

/// For `PATCH`: `Some(None)` is a field set to null, and `None`, by `#[serde(default)]`, one left out.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

/// Tracking the path costs time, so only input that has failed is read again for it.
fn path_to_failure<'de, T: Deserialize<'de>>(input: impl Deserializer<'de>) -> String {
    serde_path_to_error::deserialize::<_, T>(input).err().map(|error| error.path().to_string()).unwrap_or_default()
}

/// serde blames the enclosing object for a missing or repeated field, and names the field in its message.
fn invalid_field(path: &str, problem: &str) -> Refusal {
    let field = problem.strip_prefix("missing field `").or(problem.strip_prefix("duplicate field `"));
    let path = format!("{path}.{}", field.unwrap_or_default().trim_end_matches('`'));
    Code::ValidationFailed.at(path.trim_matches('.'), problem)
}

fn path_to_nul(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => text.contains('\0').then(String::new),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(at, item)| Some(format!("[{at}]{}", path_to_nul(item)?)))
        }
        Value::Object(fields) => {
            fields.iter().find_map(|(name, field)| Some(format!(".{name}{}", path_to_nul(field)?)))
        }
        _ => None,
    }
}
