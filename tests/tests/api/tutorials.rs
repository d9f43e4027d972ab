//! Each tutorial's `sh` blocks, run in one shell, print its `text` blocks.

use std::process::Command;

use notahuman_tests::{Deployment, Layout, program, root};

use crate::printed;

pub fn blocks(page: &str, language: &str) -> String {
    page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_tutorials_print_what_they_say() {
    let deployment = Deployment::start(Layout::Split(1), &[]);
    let path = format!("{}:{}", program("notahuman").parent().unwrap().display(), std::env::var("PATH").unwrap());
    for name in ["tutorial-site.md", "tutorial-agent.md"] {
        let page = std::fs::read_to_string(root().join("docs").join(name)).unwrap();
        let script = blocks(&page, "sh").replace("http://localhost:8080", &deployment.issuer);
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", &script]).env("PATH", &path).env("TMPDIR", deployment.folder());
        assert_eq!(printed(shell.output().unwrap()), blocks(&page, "text").trim(), "{name}");
    }
}
