//! Identifies the bot's owner: the first user to send it a pairing code that only this terminal shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use threadbound_gateway::async_trait;
use threadbound_gateway::channels::{Channel, Inbound, Inbox, StoreUnavailable};
use threadbound_gateway::core::chat::conversation::{Health, Message};
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::id::UserId;
use threadbound_gateway::core::text;
use threadbound_gateway::core::time::format_duration;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::platform::Platform;
use crate::terminal::InteractiveTerminal;
use crate::terminal::exit::Exit;

const CODE_DIGITS: usize = 8;
const CODE_TTL: Duration = Duration::from_secs(600);
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// Time for the adapter to acknowledge the code message. Otherwise the gateway would receive it as a prompt.
const ACK_DELAY: Duration = Duration::from_secs(1);
const MAX_NAME_UNITS: usize = 40;
/// Anyone can message the bot, so only this many conversations get [`SETUP_NOTICE`].
const MAX_NOTIFIED_CONVERSATIONS: usize = 20;
const SETUP_NOTICE: &str = "This bot is being set up, and that is not its pairing code. Messages do not run until the \
    setup is complete. Send them again then.";

pub(super) async fn identify_owner(
    terminal: &mut InteractiveTerminal<'_>,
    platform: &Platform,
    channel: Arc<dyn Channel>,
) -> Result<UserId, Exit> {
    terminal.print_heading("Owner");
    terminal.print("The bot answers only its owner, who can run code on this machine through it.");
    let Some(instruction) = platform.pairing_instruction.filter(|_| terminal.is_interactive) else {
        return terminal
            .prompt_value("What is your own user id?", "--owner", None, |id| platform.parse_user_id(id))
            .await;
    };
    let (pairing_inbox, mut listener) = (Arc::<PairingInbox>::default(), JoinSet::new());
    let (listener_channel, inbox) = (channel.clone(), pairing_inbox.clone());
    listener
        .spawn(async move { inbox.report_health(Health::Failed(listener_channel.listen(None, inbox.clone()).await)) });
    listener.spawn(notify_senders(channel.clone(), pairing_inbox.unmatched.subscribe()));
    loop {
        let message = timeout(CODE_TTL, pairing_inbox.wait_for_code(terminal, instruction)).await.map_err(|_| {
            let cause = format!("The code did not reach the bot within {}.", format_duration(CODE_TTL));
            UserError::new(
                Code::LimitReached,
                cause,
                "Run `threadbound init` again, or pass your user id with `--owner`.",
            )
        })??;
        let reply = channel.reply(&message.conversation.id, &message.id, "Code accepted. Continue in the terminal.");
        let _ = tokio::join!(timeout(REPLY_TIMEOUT, reply), sleep(ACK_DELAY));
        let (name, id) = (text::truncate(&message.sender.name, MAX_NAME_UNITS).replace('\n', " "), message.sender.id);
        if terminal.confirm(&format!("The code came from {name}, whose id is {id}. Is that you?"), true).await? {
            return Ok(id);
        }
    }
}

/// Tells each conversation, once, that its messages do not run.
async fn notify_senders(channel: Arc<dyn Channel>, mut unmatched: watch::Receiver<Vec<Message>>) {
    let mut notified = BTreeSet::new();
    loop {
        let messages = unmatched.borrow_and_update().clone();
        for Message { conversation, id, .. } in messages {
            if notified.insert(conversation.id.clone()) {
                let _ = timeout(REPLY_TIMEOUT, channel.reply(&conversation.id, &id, SETUP_NOTICE)).await;
            }
        }
        if unmatched.changed().await.is_err() {
            return;
        }
    }
}

/// An inbox that keeps the first message that contains the code.
#[derive(Default)]
struct PairingInbox {
    state: watch::Sender<PairingState>,
    /// Each conversation's first message that is addressed to the bot and is not the code.
    unmatched: watch::Sender<Vec<Message>>,
    adapter_state: Mutex<BTreeMap<String, String>>,
}

#[derive(Clone, Default)]
struct PairingState {
    health: Option<Health>,
    code: Option<String>,
    matched_message: Option<Message>,
}

impl PairingInbox {
    /// The code is shown only once the bot is listening, so that it cannot be sent too soon.
    async fn wait_for_code(&self, terminal: &mut InteractiveTerminal<'_>, instruction: &str) -> Result<Message, Exit> {
        let code = generate_code()?;
        self.state.send_modify(|state| (state.code, state.matched_message) = (Some(code.clone()), None));
        let (mut updates, mut reported_health) = (self.state.subscribe(), None);
        loop {
            let PairingState { health, matched_message, .. } = updates.borrow_and_update().clone();
            if let Some(message) = matched_message {
                return Ok(message);
            }
            match health.as_ref().filter(|_| health != reported_health) {
                Some(Health::Connected) => terminal.print(&format!("{instruction}: **{code}**")),
                Some(Health::Degraded(reason)) => terminal.print_warning(&format!("Still trying to connect. {reason}")),
                Some(Health::Failed(reason)) => {
                    return Err(
                        UserError::new(Code::InvalidConfig, reason, "Then run `threadbound init` again.").into()
                    );
                }
                Some(Health::Connecting | Health::Standby(_)) | None => {}
            }
            reported_health = health;
            terminal.output.flush().await?;
            updates.changed().await.expect("`self` owns the sender");
        }
    }

    fn handle_message(&self, message: Message) {
        let entered_code: String = message.text.chars().filter(|character| character.is_alphanumeric()).collect();
        let is_match = self.state.send_if_modified(|state| {
            let is_match = !message.sender.is_bot && state.code.take_if(|code| *code == entered_code).is_some();
            if is_match {
                state.matched_message = Some(message.clone());
            }
            is_match
        });
        let is_addressed = message.mentions_bot || message.conversation.kind.is_direct();
        if is_addressed && !is_match && !message.sender.is_bot {
            self.unmatched.send_modify(|messages| {
                let is_new = messages.iter().all(|earlier| earlier.conversation.id != message.conversation.id);
                messages.extend((is_new && messages.len() < MAX_NOTIFIED_CONVERSATIONS).then_some(message));
            });
        }
    }
}

#[async_trait]
impl Inbox for PairingInbox {
    fn deliver(&self, events: Vec<Inbound>) {
        for event in events {
            match event {
                Inbound::Message(message) => self.handle_message(message),
                Inbound::Barrier(done) => _ = done.send(()),
                _ => {}
            }
        }
    }

    fn report_health(&self, health: Health) {
        self.state.send_modify(|state| state.health = Some(health));
    }

    async fn get_state(&self, name: &str) -> Result<Option<String>, StoreUnavailable> {
        Ok(self.adapter_state.lock().await.get(name).cloned())
    }

    async fn set_state(&self, name: &str, value: String) -> Result<(), StoreUnavailable> {
        self.adapter_state.lock().await.insert(name.to_owned(), value);
        Ok(())
    }
}

fn generate_code() -> Result<String, UserError> {
    let mut bytes = [0; 8];
    File::open("/dev/urandom").and_then(|mut source| source.read_exact(&mut bytes)).map_err(|error| {
        UserError::new(
            Code::LimitReached,
            format!("Cannot generate a pairing code: {error}."),
            "Pass your user id with `--owner`.",
        )
    })?;
    Ok(format!("{:0CODE_DIGITS$}", u64::from_le_bytes(bytes) % 10_u64.pow(CODE_DIGITS as u32)))
}
