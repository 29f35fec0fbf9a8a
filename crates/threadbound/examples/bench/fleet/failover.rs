//! How long the other nodes' threads get no response when the node that holds Discord fails.

use std::thread::sleep;
use std::time::Duration;

use threadbound_testkit::harness::{Fleet, Node, Signal};
use threadbound_testkit::postgres::{Server, TcpProxy};

use crate::measure::measure_duration;
use crate::table::{self, build_row, format_median_and_max};

const ROUNDS: u32 = 3;
/// A node that has just joined expires no other node's lease for one lease period.
const JOIN_DELAY: Duration = Duration::from_secs(2);

pub(super) fn run() {
    let server = Server::start();
    let fleet = Fleet::<3>::new(crate::get_binary_path(), &server);
    let proxies = fleet.nodes.each_ref().map(|node| fleet.start_proxy(node));
    let proxy_for =
        |node: &Node| -> &TcpProxy { &proxies[fleet.nodes.iter().position(|other| other.name == node.name).unwrap()] };
    fleet.start();
    let threads = fleet.nodes.each_ref().map(|node| (node, fleet.spawn_thread(&format!("--node {}", node.name))));

    let measure = |name: &str, inject_failure: &dyn Fn(&Node), recover: &dyn Fn(&Node)| {
        let round = |index| {
            // Each round starts at a different phase of the nodes' one-second heartbeat.
            sleep(JOIN_DELAY + Duration::from_secs(index) / ROUNDS);
            let failed_node = fleet.wait_for_discord_holder();
            let (_, thread) =
                threads.iter().find(|(home, _)| home.name != failed_node.name).expect("another node has a thread");
            let gap = measure_duration(|| {
                inject_failure(failed_node);
                fleet.send_and_expect(*thread, "hello", "You said: hello")
            });
            recover(failed_node);
            fleet.wait_for_all_nodes();
            gap
        };
        build_row(name, [format_median_and_max((0..ROUNDS.into()).map(round))])
    };
    let rows = [
        measure("It is ended with SIGTERM", &Node::leave_fleet, &Node::join_fleet),
        measure("It is killed", &Node::crash, &Node::join_fleet),
        measure("It freezes", &|node| node.signal_gateway(Signal::STOP), &|node| node.signal_gateway(Signal::CONT)),
        measure("It is cut off from the database", &|node| proxy_for(node).partition(), &|node| {
            proxy_for(node).restore()
        }),
        measure("The database crashes, and starts again at once", &|_| server.restart(), &|_| {}),
    ];
    let caption = format!("Milliseconds until another node's thread is answered, as median (worst) of {ROUNDS}.");
    table::print_table(&caption, &["What happens to the holder", "Gap"], rows);
}
