//! Runs the crash simulator and its invariant checker on PostgreSQL.

use std::sync::{Arc, Mutex};

use threadbound_testkit::postgres::Server;
use threadbound_testkit::sim;

#[test]
fn nothing_is_lost_or_duplicated_in_ten_fault_injected_simulations() {
    let database = Server::shared().create_database();
    let store = Arc::new(Mutex::new(database.open()));
    let run_seed = |seed| sim::run_on_engine(store.clone(), seed, false).unwrap_or_else(|failure| panic!("{failure}"));
    let reports: Vec<_> = (0..10).map(run_seed).collect();
    assert!(reports.iter().map(|report| report.crashes).sum::<u64>() > 10, "too few crashes were injected");
    assert!(reports.iter().map(|report| report.completed).sum::<usize>() > 10, "few prompts were answered");
}
