//! Which e-mail addresses a new account may have. Signing in asks less, so that every stored address still works.

use notahuman_common::Result;
use notahuman_protocol::{Code, text::Email};

/// Where no mail confirms an address, this is the only chance to catch a slip such as `me@gmail,com`.
pub fn new_address(text: &str) -> Result<Email> {
    let email: Email = text.parse().map_err(|why| Code::ValidationFailed.at("email", why))?;
    let problem = match email.as_str().split_once('@') {
        Some((user, _)) if !is_mailbox(user) => "the part before the @ has a character or a dot that cannot be there",
        Some((_, domain)) if is_domain(domain) => return Ok(email),
        _ => "the part after the @ must be a domain, such as example.com",
    };
    Err(Code::ValidationFailed.at("email", problem).into())
}

/// RFC 5322's dot-atom, with RFC 6532's characters beyond ASCII.
fn is_mailbox(user: &str) -> bool {
    let is_allowed = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(c);
    user.split('.').all(|atom| !atom.is_empty() && atom.chars().all(is_allowed))
}

fn is_domain(domain: &str) -> bool {
    let Ok(url::Host::Domain(ascii)) = url::Host::parse(domain) else { return false };
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
    };
    // A URL's host may be percent-encoded, which an address may not.
    !domain.contains('%') && ascii.split('.').all(is_label) && (ascii.contains('.') || ascii == "localhost")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::new_address;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn an_address_passes_and_a_stray_mark_in_it_does_not(
            address in r"[a-zé0-9'+_-]{1,8}(\.[a-z]{1,8})?@([a-zü][a-z0-9]{0,8}\.){1,3}[a-z]{2,6}",
            mark in r"[,;:<>()\[\]\\@]",
            at: prop::sample::Index,
        ) {
            prop_assert_eq!(String::from(new_address(&format!(" {}\r\n", address.to_uppercase())).unwrap()), address.clone());
            let mut slipped: Vec<_> = address.chars().map(String::from).collect();
            slipped.insert(at.index(slipped.len() + 1), mark);
            prop_assert!(new_address(&slipped.concat()).is_err());
        }
    }
}
