//! Feeds the parser that `PARSER` names to its invariants. Run it through `scripts/test fuzz`.

#![no_main]

#[path = "../tests/properties/invariants.rs"]
mod invariants;
// Included by path, so that the stores' clients need not be built and instrumented.
#[path = "../../shared/common/src/network.rs"]
#[expect(dead_code, reason = "only the parser is fuzzed")]
mod network;

use std::sync::LazyLock;

use network::{Network, parse_cidr};

static CHECK: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("keys") => invariants::keys,
    Ok("origins") => invariants::origins,
    Ok("signatures") => invariants::signatures,
    Ok("tokens") => invariants::tokens,
    Ok("assertions") => invariants::assertions,
    Ok("forwarded") => invariants::forwarded,
    other => panic!("PARSER is {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(&String::from_utf8_lossy(bytes)));
