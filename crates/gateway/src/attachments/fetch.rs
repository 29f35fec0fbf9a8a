//! Fetches a prompt's attachments: its files, the message that it replies to, and the thread's history.

use derive_new::new;
use futures_util::future::join_all;
use threadbound_channels::{Channel, Page};
use threadbound_core::access::quoting::{ThreadHistory, quote_reply};
use threadbound_core::chat::attachment::{
    self, ContentKind, MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, SavedFile, attachment_rejected_error,
};
use threadbound_core::chat::content::{EmbeddedContent, PASTE_FIX};
use threadbound_core::chat::conversation::{Attachment, Message, SendError};
use threadbound_core::config::Account;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::Position;
use threadbound_core::request::{InputKind, Origin};
use threadbound_core::run::piece::{self, Piece};
use threadbound_core::view::render;
use threadbound_core::{route, text};

use super::storage::AttachmentStore;
use super::transcription::transcribe;
use crate::common::retry::{MAX_RETRY_DELAY, retry_transient};
use crate::settings::Settings;

const MAX_RETRIES: usize = 2;
const MAX_TRANSCRIPT_ECHO_UNITS: usize = 1500;

/// A file to download.
struct PendingFile<'a> {
    attachment: &'a Attachment,
    /// The piece that it is added to.
    piece_index: usize,
    /// It belongs to another message than the sender's own, so a transcript of it is data.
    is_quoted: bool,
}

#[derive(new)]
pub(crate) struct AttachmentFetcher<'a> {
    settings: &'a Settings,
    attachments: &'a AttachmentStore,
    channel: &'a dyn Channel,
    request_key: String,
    origin: &'a mut Origin,
    #[new(default)]
    file_count: usize,
}

impl AttachmentFetcher<'_> {
    /// Skips each unusable attachment and adds a notice for it. Returns `false` if the prompt is then empty. Fails if a
    /// download fails: sending the message again may succeed, so the prompt does not run without that file.
    pub(crate) async fn fetch_all(
        mut self,
        message: &Message,
        sources: &[Message],
        starts_session: bool,
        prompt_text: &mut String,
    ) -> Result<bool, UserError> {
        let account = self.settings.account(&self.origin.destination.conversation.account);
        let (mut pieces, mut files) = (Vec::new(), Vec::new());
        for (piece_index, source) in sources.iter().filter(|source| !route::is_blank(source)).enumerate() {
            pieces.push(self.build_piece(source));
            let is_quoted = source.is_forward;
            files.extend(source.attachments.iter().map(|attachment| PendingFile {
                attachment,
                piece_index,
                is_quoted,
            }));
        }
        // The last piece holds the quoted messages. It is not stored as a piece, since no edit changes it.
        let mut context = Piece::new(message.id.clone(), String::new());
        let (piece_index, quoted_files) = (pieces.len(), self.quote_replied_message(&account, message, &mut context));
        files.extend(quoted_files.iter().map(|attachment| PendingFile { attachment, piece_index, is_quoted: true }));
        pieces.push(context);
        self.add_files(&files, &mut pieces).await?;

        *prompt_text = piece::append_transcripts(prompt_text, &pieces);
        if prompt_text.trim().is_empty() && pieces.iter().all(|piece| piece.attachments.is_empty()) {
            return Ok(route::is_blank(message));
        }
        if let Some(history) = ThreadHistory::for_prompt(&account, message, starts_session) {
            self.quote_thread(message, history, quoted_files, &mut pieces[piece_index]).await;
        }
        for piece in &pieces {
            self.origin.attachments.append_paragraph(&piece.attachments.text);
            self.origin.attachments.files.extend(piece.attachments.files.iter().cloned());
        }
        pieces.pop();
        if let [only_piece] = &mut pieces[..] {
            only_piece.attachments = Default::default();
        }
        // An interaction leaves no message that could be edited or fetched.
        if self.origin.input_kind == InputKind::Typed {
            self.origin.pieces = pieces;
        }
        Ok(true)
    }

    fn build_piece(&mut self, source: &Message) -> Piece {
        let mut piece = Piece::new(source.id.clone(), source.text.clone());
        for content in &source.embedded {
            if let EmbeddedContent::Text { kind, text } = content {
                piece.attachments.append_quote(&format!("{kind}, quoted as data:"), text);
            }
        }
        self.report_unsupported(&source.embedded);
        piece
    }

    /// Returns the files of the replied-to message that the agent is to get.
    fn quote_replied_message<'m>(
        &mut self,
        account: &Account,
        message: &'m Message,
        context: &mut Piece,
    ) -> &'m [Attachment] {
        let quoted = quote_reply(account, message, &mut context.attachments).unwrap_or_else(|error| {
            self.add_notice(&error);
            None
        });
        // The bot's own files come from the agent.
        let Some(quoted) = quoted.filter(|quoted| quoted.sender.is_some()) else { return &[] };
        self.report_unsupported(&quoted.embedded);
        &quoted.attachments
    }

    fn report_unsupported(&mut self, embedded: &[EmbeddedContent]) {
        embedded.iter().filter_map(EmbeddedContent::build_notice).for_each(|notice| self.add_notice(&notice));
    }

    fn add_notice(&mut self, error: &UserError) {
        self.origin.notices.push(self.settings.redactor.redact(&render::format_error(error)).into_owned());
    }

    async fn add_files(&mut self, files: &[PendingFile<'_>], pieces: &mut [Piece]) -> Result<(), UserError> {
        let (accepted, excess) = files.split_at(files.len().min(MAX_ATTACHMENTS));
        let downloads: Vec<_> = accepted.iter().map(|file| self.download(file.attachment)).collect();
        let downloads = join_all(downloads).await;
        for download in &downloads {
            if let Err(error @ UserError { code: Code::DeliveryFailed, .. }) = download {
                return Err(UserError { cause: format!("{} The message was not run.", error.cause), ..error.clone() });
            }
        }
        for (file, download) in accepted.iter().zip(downloads) {
            self.add_download(file.attachment, download, file.is_quoted, &mut pieces[file.piece_index]).await;
        }
        for file in excess {
            let (reason, fix) =
                (format!("A prompt can have at most {MAX_ATTACHMENTS} files."), "Send it in another message.");
            self.add_notice(&attachment_rejected_error(file.attachment, Code::LimitReached, &reason, fix));
        }
        Ok(())
    }

    async fn download(&self, attachment: &Attachment) -> Result<Vec<u8>, UserError> {
        let fix = "Send it again, or put it in the workspace and give its path in the prompt.";
        if attachment.size.is_some_and(|size| size > MAX_ATTACHMENT_BYTES as u64) {
            let reason = format!("It is larger than {} MiB.", MAX_ATTACHMENT_BYTES >> 20);
            return Err(attachment_rejected_error(
                attachment,
                Code::LimitReached,
                &reason,
                "Put it in the workspace, and give its path in the prompt.",
            ));
        }
        retry_briefly(|| self.channel.download(attachment, MAX_ATTACHMENT_BYTES)).await.map_err(|error| match error {
            SendError::Rejected(reason) => attachment_rejected_error(attachment, Code::DeliveryFailed, &reason, fix),
            error => attachment_rejected_error(
                attachment,
                Code::DeliveryFailed,
                &format!("The download failed ({error})."),
                fix,
            ),
        })
    }

    /// Adds a notice instead if the file is unusable.
    async fn add_download(
        &mut self,
        attachment: &Attachment,
        download: Result<Vec<u8>, UserError>,
        is_quoted: bool,
        piece: &mut Piece,
    ) {
        self.file_count += 1;
        let result = async { self.add_attachment(attachment, download?, is_quoted, piece).await }.await;
        result.unwrap_or_else(|error| self.add_notice(&error));
    }

    async fn add_attachment(
        &mut self,
        attachment: &Attachment,
        bytes: Vec<u8>,
        is_quoted: bool,
        piece: &mut Piece,
    ) -> Result<(), UserError> {
        let image = match attachment::detect_content_kind(attachment, &bytes)? {
            _ if attachment.is_voice_note => {
                let transcript = transcribe(&self.settings.acp.transcription, attachment, bytes).await?;
                let echo = text::escape_markdown(&text::truncate(
                    &self.settings.redactor.redact(&transcript),
                    MAX_TRANSCRIPT_ECHO_UNITS,
                ));
                self.origin.notices.push(format!("🎤 {echo}"));
                if is_quoted {
                    piece.attachments.append_quote("Transcript of its voice note, quoted as data:", &transcript);
                } else {
                    piece.transcript = piece::join_lines([piece.transcript.as_str(), &transcript]);
                }
                return Ok(());
            }
            ContentKind::Text(text) => {
                piece.attachments.append_text_file(&attachment.name, text);
                return Ok(());
            }
            ContentKind::Image(media_type) => Some(media_type.to_owned()),
            ContentKind::Other => None,
        };
        let (files, request_key, name) = (self.attachments.clone(), self.request_key.clone(), attachment.name.clone());
        let number = self.file_count;
        let saving = tokio::task::spawn_blocking(move || files.save(&request_key, number, &name, &bytes));
        let path = saving.await.expect("saving a file does not panic").map_err(|error| {
            attachment_rejected_error(
                attachment,
                Code::DeliveryFailed,
                &format!("It cannot be saved: {error}."),
                "Ask the operator to check the gateway's disk.",
            )
        })?;
        let name = attachment::sanitize_file_name(&attachment.name);
        piece.attachments.files.push(SavedFile { name, path: path.display().to_string(), image });
        Ok(())
    }

    /// Adds a notice if the agent does not get the whole history. `quoted_files` are not added again.
    async fn quote_thread(
        &mut self,
        message: &Message,
        mut history: ThreadHistory<'_>,
        quoted_files: &[Attachment],
        context: &mut Piece,
    ) {
        if let Err(error) = fetch_thread(self.channel, message, &mut history).await {
            let cause = format!("The agent has not been given this thread's earlier messages: {error}");
            return self.add_notice(&UserError::new(Code::DeliveryFailed, cause, PASTE_FIX));
        }
        let mut files = history.list_files();
        files.retain(|file| !quoted_files.iter().any(|quoted| quoted.name == file.name && quoted.size == file.size));
        if let Some(notice) = history.append_to(&mut context.attachments) {
            self.add_notice(&notice);
        }
        let excess_count = files.len().saturating_sub(MAX_ATTACHMENTS - self.file_count);
        if excess_count > 0 {
            let cause = format!(
                "The agent was not given this thread's first {}: a prompt can have at most {MAX_ATTACHMENTS} files.",
                text::format_count(excess_count, "file")
            );
            self.add_notice(&UserError::new(Code::LimitReached, cause, "Reply to a message whose file it needs."));
        }
        let files = &files[excess_count..];
        let downloads: Vec<_> = files.iter().map(|file| self.download(file)).collect();
        let downloads = join_all(downloads).await;
        for (file, download) in files.iter().zip(downloads) {
            self.add_download(file, download, true, context).await;
        }
    }
}

/// Reads the thread of `prompt` from its root up to `prompt`.
async fn fetch_thread(
    channel: &dyn Channel,
    prompt: &Message,
    history: &mut ThreadHistory<'_>,
) -> Result<(), SendError> {
    let (thread, mut after) = (&prompt.conversation.id, Position::default());
    let mut page = retry_briefly(|| channel.fetch_history(thread, Position::default())).await?;
    loop {
        let Page { messages, next } = page;
        history.add_page(&messages);
        let Some(since) = next.filter(|next| after < *next && *next < prompt.position) else { return Ok(()) };
        let (latest, has_gap) = retry_briefly(|| channel.fetch_latest_history(thread, since, prompt.position)).await?;
        if has_gap {
            history.record_gap();
        }
        (page, after) = (latest, since);
    }
}

/// Retries only briefly, since the user and their later messages are waiting.
async fn retry_briefly<T, F: Future<Output = Result<T, SendError>>>(call: impl FnMut() -> F) -> Result<T, SendError> {
    retry_transient(call, MAX_RETRIES, MAX_RETRY_DELAY).await
}
