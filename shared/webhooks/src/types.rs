//! What a webhook can be told of.

use notahuman_audit::Action;
use notahuman_protocol::{Code, Refusal};

/// Sent only when an owner asks, whatever the webhook's types are.
pub(crate) const TEST: &str = "webhook.test";
const OF_TRAFFIC: [&str; 3] = ["proof.verified", "proof.rejected", "quota.exceeded"];
const MAX_TYPES: usize = 100;

pub fn all() -> impl Iterator<Item = &'static str> {
    OF_TRAFFIC.into_iter().chain(Action::ALL.iter().map(|action| action.as_str()))
}

/// The types in lower case, without repeats. One that could never match is a slip, and is refused.
pub(crate) fn check(unverified: &[String]) -> Result<Vec<String>, Refusal> {
    if !(1..=MAX_TYPES).contains(&unverified.len()) {
        return Err(Code::ValidationFailed.at("types", "a webhook has 1 to 100 types"));
    }
    let mut types = Vec::new();
    for (index, wanted) in unverified.iter().map(|wanted| wanted.trim().to_ascii_lowercase()).enumerate() {
        if !all().any(|known| wanted.strip_suffix('*').map_or(known == wanted, |prefix| known.starts_with(prefix))) {
            let why = "expected a type such as proof.rejected or site.updated, or a prefix such as agent.*";
            return Err(Code::ValidationFailed.at(&format!("types[{index}]"), why));
        }
        if !types.contains(&wanted) {
            types.push(wanted);
        }
    }
    Ok(types)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_type_or_its_prefix_passes_as_typed_and_a_slip_does_not(which: Index, length: Index, slip in "[%,x-z ]\\*?") {
            let known = *which.get(&super::all().collect::<Vec<_>>());
            let prefix = format!("{}*", &known[..length.index(known.len())]);
            let typed = [format!(" {}\r\n", known.to_uppercase()), prefix.clone(), known.to_owned()];
            prop_assert_eq!(super::check(&typed).unwrap(), [known, &prefix]);
            let slipped = format!("{known}.{slip}");
            prop_assert!(super::check(&[slipped]).is_err());
        }
    }
}
