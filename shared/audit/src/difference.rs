//! What an audit entry changed, as lines that were taken out and put in.

use serde_json::Value;
use similar::{Algorithm, capture_diff_slices_deadline};

use crate::log::Entry;

pub use similar::ChangeTag;

pub struct Field {
    pub name: String,
    pub lines: Vec<(ChangeTag, String)>,
}

pub fn fields(entry: &Entry) -> Vec<Field> {
    let sides = [&entry.before, &entry.after].map(|side| side.as_ref().unwrap_or(&Value::Null));
    let mut names: Vec<_> = sides.iter().filter_map(|side| side.as_object()).flat_map(|side| side.keys()).collect();
    names.sort();
    names.dedup();
    let field = |name: &String| {
        let [old, new] = sides.map(|side| lines(name, &side[name]));
        // After this, what is left is shown as taken out and put in whole.
        let deadline = std::time::Instant::now() + std::time::Duration::from_millis(10);
        let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
        let changes = steps.iter().flat_map(|step| step.iter_changes(&old, &new));
        Field { name: name.replace('_', " "), lines: changes.map(|change| (change.tag(), change.value())).collect() }
    };
    names.into_iter().map(field).filter(|field| !field.lines.is_empty()).collect()
}

fn lines(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Object(_) if name == "policy" => policy_lines(value),
        other => vec![plain(other)],
    }
}

/// A line for each rule and for each thing that it names, so that blocking one agent is one line.
fn policy_lines(policy: &Value) -> Vec<String> {
    let members = |object: &Value, but: &[&str]| {
        let members = object.as_object().into_iter().flatten().filter(|(name, _)| !but.contains(&name.as_str()));
        let line = |(name, value): (&String, &Value)| {
            lines(name, value).into_iter().map(|item| format!("{}: {item}", name.replace('_', " "))).collect::<Vec<_>>()
        };
        members.flat_map(line).collect::<Vec<_>>()
    };
    let rules = policy["rules"].as_array().into_iter().flatten().flat_map(|rule| {
        std::iter::once(plain(&rule["effect"]))
            .chain(members(rule, &["effect"]).into_iter().map(|line| format!("    {line}")))
    });
    let default = format!("{} when no rule matches", plain(&policy["default"]));
    rules.chain([default]).chain(members(policy, &["rules", "default"])).collect()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// One short line for a list.
pub fn summary(entry: &Entry) -> String {
    let side = entry.after.as_ref().or(entry.before.as_ref()).and_then(Value::as_object);
    let field = |(name, value): (&String, &Value)| match value {
        Value::Null => {
            entry.before.as_ref().is_some_and(|before| !before[name].is_null()).then(|| name.replace('_', " "))
        }
        Value::Object(_) | Value::Array(_) => Some(name.replace('_', " ")),
        _ => Some(format!("{}: {}", name.replace('_', " "), plain(value).chars().take(80).collect::<String>())),
    };
    side.into_iter().flatten().filter_map(field).collect::<Vec<_>>().join(", ")
}
