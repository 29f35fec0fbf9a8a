//! Matrix-specific tests on the simulated homeserver. The `synapse` target runs the same scenarios.

mod adapter;
mod scenarios;
mod transaction_ids;

fn start_matrix() -> threadbound_testkit::matrix::Matrix {
    threadbound_testkit::matrix::Matrix::start()
}
