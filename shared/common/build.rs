fn main() {
    // The migrations are embedded, and a macro cannot see that one was added.
    println!("cargo::rerun-if-changed=../../migrations");
}
