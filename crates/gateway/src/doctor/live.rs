//! `doctor --live`: makes each call that sessions depend on, in one conversation, and deletes what it posted.

use std::time::{Duration, SystemTime};

use backon::Retryable;
use threadbound_channels::{Channel, LiveCheck};
use threadbound_core::chat::conversation::{
    Button, ButtonStyle, Content, ConversationAction, ConversationRef, Dedup, File, SendError, Urgency,
};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{ConversationId, DeliveryKey, MessageId, UserId};
use threadbound_core::text::format_inline_code;
use threadbound_core::time::Timestamp;
use threadbound_core::view::Diagnostic;
use tokio::time::{Instant, timeout_at};

use crate::common::accounts::{Accounts, Channels};
use crate::settings::Settings;

/// Together they are shorter than the time for which the command line waits for a gateway.
const CHECK_TIMEOUT: Duration = Duration::from_secs(65);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_RECIPIENT_ATTEMPTS: usize = 10;
const MAX_DOWNLOAD_BYTES: usize = 1 << 20;
const TEST_TEXT: &str = "A test by `threadbound doctor --live`, which will delete it.";
const FILE_NAME: &str = "threadbound-doctor.txt";

/// `name` has the form `ACCOUNT:CHANNEL`. With only one account, `CHANNEL` is enough.
fn resolve_conversation(channels: &Channels, name: &str) -> Result<ConversationRef, UserError> {
    // No platform has ids that start with a word and a colon.
    let (name, is_word) = (name.trim(), |word: &str| word.chars().all(|character| character.is_ascii_alphabetic()));
    let has_account = name.contains(':') && name.split(['.', ':']).next().is_some_and(is_word);
    let name = match channels.keys().next().filter(|_| channels.len() == 1 && !has_account) {
        Some(account) if account.as_str() != name => format!("{account}:{name}"),
        _ => name.to_owned(),
    };
    Ok(Accounts::new(channels.clone()).resolve_channel(&name)?.0.conversation)
}

/// `is_listening` is `false` unless the channels are those of a running gateway.
pub(super) async fn run_live_checks(
    settings: &Settings,
    channels: &Channels,
    conversation: &str,
    is_listening: bool,
) -> Result<Vec<Diagnostic>, UserError> {
    let target = resolve_conversation(channels, conversation)?;
    let channel = &*channels[&target.account];
    let adapter = channel.get_live_check().ok_or_else(|| {
        let cause = format!("The adapter of `{}` has no live check.", target.account);
        UserError::new(Code::InvalidCommand, cause, "Name a conversation of another account.")
    })?;
    if !is_listening {
        adapter.detach();
    }
    let account = settings.account(&target.account);
    let users: Vec<UserId> = account.allow_from.iter().take(MAX_RECIPIENT_ATTEMPTS).cloned().collect();
    let mut run = LiveRun {
        channel,
        adapter,
        started_at: SystemTime::now().into(),
        deadline: Instant::now() + CHECK_TIMEOUT,
        network_fix: format!("Check the token, the network, any proxy and `{}`.", account.format_key("apiBase")),
        posts: Vec::new(),
        thread: None,
        diagnostics: Vec::new(),
    };
    run.check_calls(&target.conversation_id, &users).await;
    run.deadline = Instant::now() + CLEANUP_TIMEOUT;
    run.delete_posts().await;
    let redact = |diagnostic: Diagnostic| Diagnostic {
        text: settings.redactor.redact(&diagnostic.text).into_owned(),
        ..diagnostic
    };
    Ok(run.diagnostics.into_iter().map(redact).collect())
}

struct LiveRun<'a> {
    channel: &'a dyn Channel,
    adapter: &'a dyn LiveCheck,
    started_at: Timestamp,
    deadline: Instant,
    network_fix: String,
    /// Oldest first.
    posts: Vec<Post>,
    /// The thread that this run opened.
    thread: Option<ConversationId>,
    diagnostics: Vec<Diagnostic>,
}

#[derive(Clone)]
struct Post {
    conversation: ConversationId,
    message: MessageId,
    key: DeliveryKey,
}

impl LiveRun<'_> {
    async fn check_calls(&mut self, conversation: &ConversationId, users: &[UserId]) {
        let result = self.post(conversation, &Content::text(TEST_TEXT)).await;
        let Some(root) = self.report("post", result, "A message was posted.") else { return };
        let result = self.edit(&root).await;
        self.report("edit", result, "It was edited to show Markdown and a button.");
        let result = self.toggle_reaction(&root).await;
        self.report("reaction", result, "A reaction was added and removed.");

        let latest = match self.open_thread(&root).await.transpose() {
            Some(result) => self.report("thread", result, "A thread was opened, and a message posted in it."),
            None => self.skip("thread", "This conversation cannot have threads."),
        };
        let latest = latest.unwrap_or(root);
        let result = self.post(&latest.conversation, &build_file_content()).await;
        if let Some(post) = self.report("upload", result, "A file was posted.") {
            let result = self.download(&post).await;
            self.report("download", result, "The file was downloaded, and is unchanged.");
        }
        if self.channel.has_history() {
            let result = self.find(&latest).await;
            self.report("find", result, "A post was found in the history, as after a lost response.");
            let after = self.channel.get_position_at(self.started_at).unwrap_or_default();
            let result = self.call(|| self.channel.fetch_history(&latest.conversation, after)).await;
            self.report("history", result, "The history was read, as after an outage.");
        } else {
            for subject in ["find", "history"] {
                self.skip::<()>(subject, "The platform does not let a bot read the history.");
            }
        }
        self.check_private_reply(&latest.conversation, users).await;
    }

    /// Repeats `request` after a rate limit. Any other failure is what the check reports.
    async fn call<T, F: Future<Output = Result<T, SendError>>>(
        &self,
        request: impl FnMut() -> F,
    ) -> Result<T, SendError> {
        if Instant::now() >= self.deadline {
            return Err(SendError::NotSent("earlier calls took too long".into()));
        }
        let deadline = self.deadline;
        let get_delay = move |error: &SendError, _: Option<Duration>| match error {
            SendError::RetryAfter(delay) if Instant::now() + *delay < deadline => Some(*delay),
            _ => None,
        };
        let result = timeout_at(deadline, request.retry(std::iter::empty::<Duration>()).adjust(get_delay)).await;
        result.unwrap_or_else(|_| Err(SendError::MaybeSent("the platform did not respond in time".into())))
    }

    /// Posts as the outbox does, and records the message for deletion even if a later request fails.
    async fn post(&mut self, conversation: &ConversationId, content: &Content) -> Result<Post, SendError> {
        let channel = self.channel;
        let key = DeliveryKey::from(format!("doctor/{}/{}", self.started_at.millis(), self.diagnostics.len()));
        let (dedup, placeholder) = (channel.capabilities().dedup, Content::text(TEST_TEXT));
        let first_content = if dedup == Dedup::Unavailable { &placeholder } else { content };
        let result = self.call(|| channel.post(conversation, &key, first_content)).await;
        let message = match (&result, dedup) {
            (Err(SendError::MaybeSent(_)), Dedup::ByKey { .. }) => {
                self.call(|| channel.post(conversation, &key, first_content)).await.ok()
            }
            (Err(SendError::MaybeSent(_)), Dedup::ByLookup) => {
                self.call(|| channel.find_post(conversation, &key, None, self.started_at)).await.ok().flatten()
            }
            _ => result.clone().ok(),
        };
        self.posts.extend(message.map(|message| Post {
            conversation: conversation.clone(),
            message,
            key: key.clone(),
        }));
        let message = result?;
        if first_content != content {
            self.call(|| channel.edit(conversation, &message, content, Urgency::Final)).await?;
        }
        Ok(Post { conversation: conversation.clone(), message, key })
    }

    async fn edit(&self, Post { conversation, message, .. }: &Post) -> Result<Duration, SendError> {
        let button = Button { label: "Help".into(), command: "/acp help".into(), style: ButtonStyle::Default };
        let text = format!("{TEST_TEXT}\n\n- **Edited**\n```sh\nexit 0\n```");
        let content = Content { buttons: vec![button], ..Content::text(text) };
        self.call(|| self.channel.edit(conversation, message, &content, Urgency::Final)).await
    }

    async fn toggle_reaction(&self, post: &Post) -> Result<(), SendError> {
        for present in [true, false] {
            let action = ConversationAction::QueuedReaction { message: post.message.clone(), present };
            self.call(|| self.channel.apply_action(&post.conversation, &action)).await?;
        }
        Ok(())
    }

    /// Returns the thread's first message, or `None` if the conversation of `root` cannot have threads.
    async fn open_thread(&mut self, root: &Post) -> Result<Option<Post>, SendError> {
        if !self.call(|| self.adapter.can_open_thread(&root.conversation)).await? {
            return Ok(None);
        }
        let thread =
            self.call(|| self.channel.open_thread(&root.conversation, &root.message, "threadbound doctor")).await?;
        self.thread = Some(thread.clone());
        self.post(&thread, &Content::text(TEST_TEXT)).await.map(Some)
    }

    async fn download(&self, post: &Post) -> Result<(), SendError> {
        let attachments = self.call(|| self.adapter.fetch_attachments(&post.conversation, &post.message)).await?;
        let attachment = attachments.first().ok_or_else(|| SendError::Rejected("The message has no file.".into()))?;
        let bytes = self.call(|| self.channel.download(attachment, MAX_DOWNLOAD_BYTES)).await?;
        let is_unchanged = bytes == TEST_TEXT.as_bytes();
        is_unchanged.then_some(()).ok_or_else(|| SendError::Rejected("The file differs from the uploaded one.".into()))
    }

    /// Makes a post of its own, since a platform may search by position and need the preceding one.
    async fn find(&mut self, previous: &Post) -> Result<(), SendError> {
        let is_in_conversation = |post: &&Post| post.conversation == previous.conversation;
        let after = self.posts.iter().rfind(is_in_conversation).unwrap_or(previous).message.clone();
        let Post { conversation, message, key } = self.post(&previous.conversation, &Content::text(TEST_TEXT)).await?;
        let found = self.call(|| self.channel.find_post(&conversation, &key, Some(&after), self.started_at)).await?;
        let reason = "The history does not show the message that was just posted.";
        (found == Some(message)).then_some(()).ok_or_else(|| SendError::Rejected(reason.into()))
    }

    async fn check_private_reply(&mut self, conversation: &ConversationId, users: &[UserId]) {
        let (subject, text) = ("private reply", "A private test by `threadbound doctor --live`.");
        match self.call(|| self.adapter.send_private_reply(conversation, users, text)).await.transpose() {
            Some(result) => {
                let user = result.as_ref().map(|user| format_inline_code(user.as_str())).unwrap_or_default();
                self.report(
                    subject,
                    result,
                    &format!("One was sent to {user}. It disappears when their client reloads."),
                )
            }
            None => self.skip(subject, "The bot can send one unprompted only on Slack, to a user in `allowFrom`."),
        };
    }

    /// Newest first, so that no thread outlives its root message.
    async fn delete_posts(&mut self) {
        let posts = std::mem::take(&mut self.posts);
        let (mut dependent_error, mut message_error, mut thread_error) = (None, None, None);
        for Post { conversation, message, .. } in posts.iter().rev() {
            let result = self.call(|| self.adapter.delete_dependents(conversation, message)).await;
            dependent_error = dependent_error.or(describe_deletion_error(result));
            let action = ConversationAction::DeleteMessage(message.clone());
            let result = self.call(|| self.channel.apply_action(conversation, &action)).await;
            message_error = message_error.or(describe_deletion_error(result));
        }
        if let Some(thread) = &self.thread {
            thread_error = describe_deletion_error(self.call(|| self.adapter.delete_thread(thread)).await);
        }
        let fix = "Delete it in the platform's client.";
        self.diagnostics.extend(match message_error {
            Some(error) => Some(Diagnostic::error("delete", format!("A test message remains. {error}"), fix)),
            None => (!posts.is_empty()).then(|| Diagnostic::ok("delete", "The test messages were deleted.")),
        });
        // Sessions need neither of these deletions.
        for (remainder, error) in
            [("A test file or edit may remain.", dependent_error), ("The test thread remains.", thread_error)]
        {
            self.diagnostics
                .extend(error.map(|error| Diagnostic::warning("delete", format!("{remainder} {error}"), fix)));
        }
    }

    fn report<T>(&mut self, subject: &str, result: Result<T, SendError>, success_text: &str) -> Option<T> {
        self.diagnostics.push(match &result {
            Ok(_) => Diagnostic::ok(subject, success_text),
            Err(error) => {
                let fix = match error {
                    SendError::RetryAfter(_) => "Run the check again later.",
                    SendError::NotSent(_) | SendError::MaybeSent(_) => self.network_fix.as_str(),
                    _ => "Check the conversation's id and the bot's permissions there, and run the check again.",
                };
                Diagnostic::error(subject, describe_error(error), fix)
            }
        });
        result.ok()
    }

    fn skip<T>(&mut self, subject: &str, reason: &str) -> Option<T> {
        self.diagnostics.push(Diagnostic::ok(subject, format!("Skipped. {reason}")));
        None
    }
}

fn describe_error(error: &SendError) -> String {
    match error {
        SendError::Rejected(reason) => reason.clone(),
        SendError::ConversationGone => "The conversation does not exist, or the bot is not in it.".into(),
        error => format!("The call failed ({}).", error.to_string().trim_end_matches('.')),
    }
}

fn describe_deletion_error(result: Result<(), SendError>) -> Option<String> {
    let error = result.err().filter(|error| !matches!(error, SendError::MessageGone | SendError::ConversationGone));
    error.as_ref().map(describe_error)
}

fn build_file_content() -> Content {
    let file = File { name: FILE_NAME.into(), bytes: TEST_TEXT.into() };
    Content { file: Some(file), ..Content::text(TEST_TEXT) }
}
