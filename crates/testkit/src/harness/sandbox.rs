//! The switch that runs the tests' agents in a sandbox.

/// Read by the binary.
pub const MECHANISM_VARIABLE: &str = "THREADBOUND_SANDBOX_MECHANISM";

/// Returns `THREADBOUND_TEST_SANDBOX`, such as `bubblewrap` or `landlock`. Without it agents run unconfined, since the
/// machine may have no mechanism.
pub fn get_test_mechanism() -> String {
    std::env::var("THREADBOUND_TEST_SANDBOX").unwrap_or_else(|_| "none".into())
}
