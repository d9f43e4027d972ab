//! The harness: real stores, the real programs as child processes, and clients that read like a story.
//!
//! Build the programs first (`cargo build --workspace`); `scripts/test` does.

mod actors;
mod client;
mod deployment;
pub mod directory;
pub mod generated;
mod ingress;
pub mod load;
pub mod platform;
pub mod redis_nodes;
pub mod steps;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

pub use actors::{Account, Agent, ORIGIN, Site};
pub use client::{Client, Reply};
pub use deployment::{Deployment, Layout, Replica, shared};
pub use ed25519_dalek;

/// The project's top folder.
pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is in the project").to_owned()
}

/// One of the project's programs, from the same build as the caller, or from the folder `NOTAHUMAN_PROGRAMS`.
pub fn program(name: &str) -> PathBuf {
    if let Some(folder) = std::env::var_os("NOTAHUMAN_PROGRAMS") {
        return PathBuf::from(folder).join(name);
    }
    let exe = std::env::current_exe().expect("the test has a path");
    let found = exe.ancestors().skip(1).take(5).map(|folder| folder.join(name)).find(|program| program.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built: run `cargo build --workspace`"))
}

/// A file of outside test vectors. They are not part of the project, so this says when they are absent.
pub fn vectors(name: &str) -> Option<serde_json::Value> {
    let folder = std::env::var_os("NOTAHUMAN_VECTORS").map_or_else(|| root().join("../shared/vectors"), PathBuf::from);
    if !folder.is_dir() {
        // Straight to the stream, which the test runner does not capture.
        let note = format!("note: {name} was not checked: there are no vectors at {}\n", folder.display());
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).expect("stderr is open");
        return None;
    }
    Some(serde_json::from_slice(&std::fs::read(folder.join(name)).expect(name)).expect(name))
}

/// Asks until there is an answer. The limit is generous: it is there to end a hang, not to time anything.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(answer) = attempt().await {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The text at a JSON value that must be a string.
#[track_caller]
pub fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("expected a string, found {value}")).to_owned()
}
