//! The signature base of RFC 9421 section 2.5, for requests.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sfv::{Dictionary, FieldType, InnerList, Item, List, ListEntry, ListSerializer, Parser};

use crate::{Invalid, Origin};

/// A base may be no longer than this, so that covering one long header many ways buys no work.
const MAX_BASE: usize = 32_000;
const MAX_COMPONENTS: usize = 64;

/// A request as its signer saw it.
pub struct Message<'a> {
    pub method: &'a str,
    /// Where the signer sent it. This is configured and never read from `Host`, which proxies rewrite.
    pub origin: &'a Origin,
    /// The path and the query, as sent.
    pub target: &'a str,
    pub headers: &'a HeaderMap,
}

/// Builds the base for `input`, a member of `Signature-Input`, keeping its parameters in the order received.
pub fn signature_base(message: &Message<'_>, input: &InnerList) -> Result<String, Invalid> {
    if input.items.len() > MAX_COMPONENTS {
        return Err(Invalid::new(format!("it covers more than {MAX_COMPONENTS} components")));
    }
    let mut base = String::with_capacity(512);
    for (index, component) in input.items.iter().enumerate() {
        let identifier = component.serialize();
        if input.items[..index].contains(component) {
            return Err(Invalid::new(format!("{identifier} is covered twice")));
        }
        let value = message.value_of(component).map_err(|why| Invalid::new(format!("{identifier} {why}")))?;
        base.extend([identifier.as_str(), ": ", &value, "\n"]);
        if base.len() > MAX_BASE {
            return Err(Invalid::new(format!("what it covers is longer than {MAX_BASE} bytes")));
        }
    }
    base.push_str("\"@signature-params\": ");
    let mut serializer = ListSerializer::with_buffer(&mut base);
    let mut list = serializer.inner_list();
    list.items(&input.items);
    list.finish().parameters(&input.params);
    Ok(base)
}

type Lookup = Result<String, &'static str>;

impl Message<'_> {
    /// A header's lines joined into one value, or `None` if it is absent or not ASCII.
    pub fn field(&self, name: &str) -> Option<String> {
        let lines = self.headers.get_all(name).iter().map(|line| line.to_str().ok().map(str::trim));
        lines.collect::<Option<Vec<_>>>().filter(|lines| !lines.is_empty()).map(|lines| lines.join(", "))
    }

    fn value_of(&self, component: &Item) -> Lookup {
        let name = component.bare_item.as_string().ok_or("must be a quoted name")?.as_str();
        let known: &[&str] = match name {
            "@query-param" => &["name"],
            _ if name.starts_with('@') => &[],
            _ => &["sf", "key", "bs"],
        };
        if component.params.keys().any(|parameter| !known.contains(&parameter.as_str())) {
            return Err("has a parameter that a request's signature cannot use");
        }
        let (path, query) = self.target.split_once('?').unwrap_or((self.target, ""));
        Ok(match name {
            "@method" => self.method.to_owned(),
            "@target-uri" => [self.origin.as_str(), self.target].concat(),
            "@authority" => self.origin.authority().to_owned(),
            "@scheme" => self.origin.scheme().to_owned(),
            "@request-target" => self.target.to_owned(),
            "@path" => path.to_owned(),
            "@query" => format!("?{query}"),
            "@query-param" => query_parameter(query, text(component, "name").ok_or("needs a `name`")?)?,
            _ if name.starts_with('@') => return Err("is not a component of a request"),
            // The header is the authority under another name, so a proxy's rewriting must not show here either.
            "host" if component.params.is_empty() => self.origin.authority().to_owned(),
            _ => self.header(name, component)?,
        })
    }

    fn header(&self, name: &str, component: &Item) -> Lookup {
        let name = HeaderName::from_lowercase(name.as_bytes()).map_err(|_| "must be a header name in lower case")?;
        if !self.headers.contains_key(&name) {
            return Err("is covered, but the request has no such header");
        }
        if component.params.contains_key("bs") {
            if component.params.len() > 1 {
                return Err("cannot combine `bs` with another parameter");
            }
            let lines = self.headers.get_all(&name).iter();
            let wrapped = lines.map(|line| format!(":{}:", STANDARD.encode(line.as_bytes().trim_ascii())));
            return Ok(wrapped.collect::<Vec<_>>().join(", "));
        }
        let value = self.field(name.as_str()).ok_or("is not ASCII, so it must be covered with `;bs`")?;
        if component.params.contains_key("key") {
            let dictionary: Dictionary = Parser::new(&value).parse().map_err(|_| "is not a dictionary")?;
            let member = text(component, "key").and_then(|key| dictionary.get(key)).ok_or("names no member")?;
            return Ok(serialize(member));
        }
        if component.params.contains_key("sf") {
            // An item is also a list of one, and serialises the same.
            let as_list = Parser::new(&value).parse::<List>().map(|list| list.serialize());
            let strict = as_list.or_else(|_| Parser::new(&value).parse::<Dictionary>().map(|map| map.serialize()));
            return strict.map(Option::unwrap_or_default).map_err(|_| "is not a structured field");
        }
        Ok(value)
    }
}

/// A component's string parameter.
pub(super) fn text<'a>(component: &'a Item, parameter: &str) -> Option<&'a str> {
    Some(component.params.get(parameter)?.as_string()?.as_str())
}

fn serialize(member: &ListEntry) -> String {
    let mut serializer = ListSerializer::new();
    serializer.member(member);
    serializer.finish().unwrap_or_default()
}

/// Section 2.2.8: names and values are decoded as a form, then encoded again with `%20` for a space.
fn query_parameter(query: &str, name: &str) -> Lookup {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'*').remove(b'-').remove(b'.').remove(b'_');
    let encode = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let mut values = url::form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| encode(key) == name);
    match (values.next(), values.next()) {
        (Some((_, value)), None) => Ok(encode(&value)),
        _ => Err("must name a parameter that the query has exactly once"),
    }
}
