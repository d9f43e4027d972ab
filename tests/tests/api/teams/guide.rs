//! The `sh` blocks of the guide for CI, run in one shell, print its `text` blocks.

use notahuman_tests::{root, shared};

use super::Team;
use crate::{printed, tutorials::blocks};

#[tokio::test]
async fn the_guide_for_ci_prints_what_it_says() {
    let (page, team) = (std::fs::read_to_string(root().join("docs/ci.md")).unwrap(), Team::new(shared()).await);
    let folder = tempfile::tempdir().unwrap();
    let mut shell = tokio::process::Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &blocks(&page, "sh")]).current_dir(&folder);
    shell
        .env("NOTAHUMAN_ISSUER", &shared().issuer)
        .env("NOTAHUMAN_API_KEY", team.key("editor").await.1.bearer.unwrap());
    assert_eq!(printed(shell.output().await.unwrap()), blocks(&page, "text").trim());
}
