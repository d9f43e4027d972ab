//! Writes the generated files. Run it through `scripts/generate`.

fn main() -> std::io::Result<()> {
    std::fs::create_dir_all(notahuman_tests::root().join("proto-json/schemas"))?;
    notahuman_tests::generated::files().into_iter().try_for_each(|(path, text)| std::fs::write(path, text))
}
