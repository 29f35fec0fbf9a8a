//! Runs three gateways and sixty streaming threads through a sequence of outages.

use threadbound_testkit::agent::tokens;
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::{Fleet, Node, Signal};
use threadbound_testkit::postgres::Server;

use crate::BINARY;
use crate::fixtures::harness::get_posted_tokens;

const THREAD_COUNT: usize = 60;
/// Tokens in each half of a turn. An outage begins in the first half, and the second half is output entirely during it.
const TOKENS_PER_HALF: usize = 12;

struct OutageFixture {
    fleet: Fleet<3>,
    threads: Vec<Id>,
    /// The names of the rounds that every thread has been prompted with so far.
    rounds: Vec<&'static str>,
}

impl OutageFixture {
    /// Returns once every thread shows the start of its answer.
    fn begin_turns(&mut self, round: &'static str) {
        self.rounds.push(round);
        let stream = format!("stream {TOKENS_PER_HALF} 100");
        for thread in &self.threads {
            self.fleet
                .send_message(*thread, &format!(r"do: say [{round}\s; {stream}; gate {round}; {stream}; say {round}]"));
        }
        self.threads.iter().for_each(|thread| drop(self.fleet.wait_for_bot_text(*thread, &format!("[{round}"))));
    }

    /// Opens every agent's gate for the current round, and sends a new prompt to every thread.
    fn resume_turns_and_send_prompts(&self) {
        let round = self.rounds.last().unwrap();
        self.fleet.nodes.iter().for_each(|node| node.agent.open_gate(round));
        for thread in &self.threads {
            self.fleet.send_message(*thread, &format!("after {round}"));
        }
    }

    /// Asserts that each thread has the same content as without an outage, except for a notice that its node was
    /// offline.
    fn wait_for_answers(&self, excluded_node: Option<&Node>) {
        let is_included =
            |thread: &&Id| excluded_node.is_none_or(|node| self.fleet.get_home_node(**thread).name != node.name);
        for &thread in self.threads.iter().filter(is_included) {
            for round in &self.rounds {
                self.fleet.wait_for_bot_text(thread, &format!("You said: after {round}"));
                self.fleet.wait_for_bot_text(thread, &format!("{round}]"));
                let counts = [format!("[{round}"), format!("{round}]"), format!("You said: after {round}")];
                assert_eq!(
                    counts.map(|text| self.fleet.count_occurrences(thread, &text)),
                    [1; 3],
                    "{:#?}",
                    self.fleet.bot_message_texts(thread)
                );
            }
            assert_eq!(get_posted_tokens(&self.fleet, thread), tokens(TOKENS_PER_HALF).repeat(2 * self.rounds.len()));
            assert_eq!(self.fleet.count_occurrences(thread, "ACP_"), 0, "{:#?}", self.fleet.bot_message_texts(thread));
        }
    }

    /// Fails the node that holds the account. The other nodes must take over the account and finish their own turns
    /// before it recovers.
    fn fail_over_account_holder(
        &mut self,
        round: &'static str,
        inject_failure: impl Fn(&Node),
        recover: impl Fn(&Node),
    ) {
        self.begin_turns(round);
        let failed_node = self.fleet.wait_for_discord_holder();
        inject_failure(failed_node);
        self.resume_turns_and_send_prompts();
        self.fleet.wait_for_node_offline(failed_node);
        self.wait_for_answers(Some(failed_node));
        assert_ne!(self.fleet.wait_for_discord_holder().name, failed_node.name);
        recover(failed_node);
        self.wait_for_answers(None);
        self.fleet.wait_for_all_nodes();
    }
}

#[test]
fn sixty_threads_lose_and_duplicate_nothing_across_a_kill_a_pause_a_partition_and_a_database_crash() {
    let server = Server::start();
    let fleet = Fleet::<3>::new(BINARY, &server);
    let proxies = fleet.nodes.each_ref().map(|node| (node.name.clone(), fleet.start_proxy(node)));
    let get_proxy = |node: &Node| &proxies.iter().find(|(name, _)| *name == node.name).unwrap().1;
    fleet.start();
    let spawn = |index: usize| fleet.spawn_thread(&format!("--node {}", fleet.nodes[index % 3].name));
    let mut fixture = OutageFixture { threads: (0..THREAD_COUNT).map(spawn).collect(), fleet, rounds: Vec::new() };

    fixture.fail_over_account_holder("kill", Node::crash, Node::join_fleet);
    fixture.fail_over_account_holder(
        "freeze",
        |node| node.signal_gateway(Signal::STOP),
        |node| node.signal_gateway(Signal::CONT),
    );
    fixture.fail_over_account_holder("cut", |node| get_proxy(node).partition(), |node| get_proxy(node).restore());

    fixture.begin_turns("database");
    server.stop();
    fixture.resume_turns_and_send_prompts();
    fixture.fleet.discord.wait_until(|state| !state.is_bot_online());
    server.start_process();
    fixture.wait_for_answers(None);

    // Each session started exactly one agent, and no prompt was sent twice.
    for node in &fixture.fleet.nodes {
        let counts = [node.agent.calls("initialize").len(), node.agents().len(), node.agent.prompts().len()];
        assert_eq!(
            counts,
            [1, 1, 2 * fixture.rounds.len()].map(|per_session| per_session * THREAD_COUNT / 3),
            "on {}",
            node.name
        );
    }
    fixture.fleet.assert_invariants();
}
