//! The server's package builds this file too, so that one `cargo install` gives both programs.

fn main() -> std::process::ExitCode {
    notahuman::program::main()
}
