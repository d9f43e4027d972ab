//! Runs five processes for tests in other languages, with any settings given as `NAME=VALUE`. It prints the issuer and
//! the key file as JSON, and stops when its standard input ends.

use notahuman_tests::{Deployment, Layout};

fn main() -> std::io::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let settings: Vec<_> = arguments.iter().map(|setting| setting.split_once('=').expect("NAME=VALUE")).collect();
    let deployment = Deployment::start(Layout::Split(1), &settings);
    let keys_file = &deployment.env["NOTAHUMAN_KEYS_FILE"];
    println!("{}", serde_json::json!({ "issuer": deployment.issuer, "keys_file": keys_file }));
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)
}
