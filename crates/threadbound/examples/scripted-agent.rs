//! The agent that the tests talk to. As an example, it is built by `cargo test` and never installed.

fn main() {
    threadbound_testkit::agent::main();
}
