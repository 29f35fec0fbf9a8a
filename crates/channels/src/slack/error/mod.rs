//! Classifies Slack's error codes.

#[cfg(test)]
mod tests;

use threadbound_core::chat::conversation::SendError;

/// The failures that the adapter acts on. Any other just carries its error to the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Cause {
    Unauthorized,
    RateLimited,
    /// Slack expands Markdown into its own blocks, which can exceed limits that the Markdown was within.
    InvalidBlocks,
    /// No edit of this message can succeed, but a new message can.
    NotEditable,
    /// The file cannot be attached to an existing message, but may be shared in its own.
    FileNotAttached,
    ChannelNotFound,
    AlreadyDone,
    /// The thread has no agent session to rename.
    SessionNotFound,
    #[default]
    Other,
}

pub(super) type Failure = crate::common::error::Failure<Cause>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    /// The call may have taken effect, and can be repeated.
    ServerError,
    /// The call had no effect, and will succeed once this condition ends.
    Temporary(&'static str),
    ConversationGone,
    MessageGone,
    MissingScope,
    /// With a sentence for the user.
    Permanent(Cause, &'static str),
}

/// Each class with its codes, which are separated by whitespace.
const CLASSES: &[(Class, &str)] = &[
    (
        Class::ServerError,
        "fatal_error file_update_failed internal_error list_record_comment_fetch_failed request_timeout
        service_unavailable update_failed",
    ),
    (Class::Temporary("Slack is migrating the workspace"), "org_login_required team_added_to_org"),
    (Class::Temporary("Slack is migrating the channel"), "external_channel_migrating"),
    (Class::Temporary("the workspace has exceeded its message limit"), "message_limit_exceeded"),
    (Class::Temporary("the pagination cursor has expired"), "invalid_cursor"),
    (Class::ConversationGone, "thread_not_found"),
    (Class::MessageGone, "message_not_found"),
    (Class::MissingScope, "missing_scope"),
    (Class::Permanent(Cause::RateLimited, "The app has exceeded a rate limit."), "rate_limited ratelimited"),
    (
        Class::Permanent(Cause::Unauthorized, "The token is invalid."),
        "account_inactive invalid_auth not_allowed_token_type not_authed token_expired token_revoked",
    ),
    (
        Class::Permanent(Cause::InvalidBlocks, "Slack rejected the message's formatting."),
        "block_mismatch invalid_blocks invalid_blocks_format msg_blocks_too_long",
    ),
    (
        Class::Permanent(Cause::NotEditable, "The message can no longer be edited."),
        "cant_update_message edit_window_closed streaming_state_conflict",
    ),
    (
        Class::Permanent(Cause::FileNotAttached, "Slack cannot find or share the file."),
        "file_not_found file_share_limit_reached max_file_sharing_exceeded unable_to_share_files",
    ),
    // Slack returns the same code for a deleted channel and for a private one that the bot was removed from.
    (Class::Permanent(Cause::ChannelNotFound, NOT_A_MEMBER), "channel_not_found"),
    (Class::Permanent(Cause::AlreadyDone, "The reaction is unchanged."), "already_reacted no_reaction"),
    (permanent(NOT_A_MEMBER), "channel_is_limited_access invalid_channel not_authorized not_in_channel"),
    (permanent("The channel is archived."), "is_archived is_inactive"),
    (permanent("The thread is locked."), "restricted_action_thread_locked thread_locked"),
    (
        permanent("A thread cannot be used here. Use another channel or message."),
        "cannot_reply_to_message method_not_supported_for_channel_type restricted_action_non_threadable_channel",
    ),
    (
        permanent("The channel's posting permissions exclude the bot. A channel manager can change them."),
        "restricted_action restricted_action_read_only_channel restricted_action_thread_only_channel",
    ),
    (
        permanent("Direct messages are disabled. Enable the Messages tab under the app's App Home."),
        "messages_tab_disabled",
    ),
    (
        permanent("A workspace policy blocks the app. Ask a Slack admin to allow it."),
        "access_denied accesslimited app_access_restricted ekm_access_denied enterprise_is_restricted forbidden_team
        no_permission two_factor_setup_required",
    ),
    (
        permanent("The workspace does not allow this file here. A Slack admin can change that."),
        "blocked_file_type file_type_not_allowed file_upload_size_restricted file_uploads_disabled
        file_uploads_except_images_disabled posting_to_channel_denied slack_connect_blocked_file_type
        slack_connect_canvas_sharing_blocked slack_connect_clip_sharing_blocked slack_connect_file_link_sharing_blocked
        slack_connect_file_upload_sharing_blocked slack_connect_lists_sharing_blocked user_is_external_guest",
    ),
    (permanent("The workspace has reached its limit for files."), "file_upload_quota_exceeded storage_limit_reached"),
    (permanent("The file was deleted."), "file_deleted file_is_deleted"),
    (
        permanent("The bot has no access to the file."),
        "canvas_disabled_file_team canvas_disabled_user_team canvas_globally_disabled no_access not_visible
        template_not_visible",
    ),
    (
        permanent("The workspace does not let the bot delete it."),
        "cant_delete_file cant_delete_message delete_not_allowed file_deleting_disabled use_skills_api",
    ),
    (permanent("The message accepts no further reaction."), "not_reactable too_many_emoji too_many_reactions"),
    (
        permanent("The user does not exist, or is not visible here."),
        "user_not_found user_not_in_channel user_not_visible users_not_found",
    ),
    (permanent("The user group does not exist."), "no_such_subteam"),
    (permanent("The workspace does not have this feature."), "feature_disabled plan_upgrade_required"),
    (permanent("The thread's title cannot be set."), "name_taken"),
    (Class::Permanent(Cause::SessionNotFound, "The thread has no agent session."), "session_not_found"),
    (
        permanent("The message exceeds a size limit of Slack."),
        "alt_txt_too_large attachment_payload_limit_exceeded metadata_too_large msg_too_long snippet_too_large
        too_many_attachments too_many_contact_cards",
    ),
    (
        permanent(
            "Slack does not offer this API method to the app. Upgrade threadbound, or create the app from its manifest.",
        ),
        "deprecated_endpoint is_bot method_deprecated unknown_method",
    ),
    (
        permanent("Slack rejected the request as invalid. The gateway's log has the details."),
        "agent_prompt_display_not_allowed as_user_not_supported bad_timestamp cant_broadcast_message
        channels_limit_exceeded draft_already_deleted draft_already_sent draft_has_conflict draft_not_found
        duplicate_channel_not_found duplicate_message_not_found file_comment_not_found insecure_request invalid_arg_name
        invalid_arguments invalid_array_arg invalid_attachments invalid_channel_id invalid_charset invalid_form_data
        invalid_limit invalid_metadata_filter_keys invalid_metadata_format invalid_metadata_schema invalid_name
        invalid_post_type invalid_status invalid_team invalid_thread_ts invalid_ts_latest invalid_ts_oldest
        invalid_types markdown_text_conflict metadata_must_be_sent_from_app missing_args missing_argument
        missing_file_data missing_post_type no_dual_broadcast_content_update no_item_specified no_text
        reserved_username send_on_behalf_not_allowed team_not_found thread_ts_not_allowed
        thread_ts_required too_many_users unknown_snippet_type unknown_subtype",
    ),
];
const NOT_A_MEMBER: &str = "The bot is not in this conversation. Invite it.";

const fn permanent(reason: &'static str) -> Class {
    Class::Permanent(Cause::Other, reason)
}

fn find_class(code: &str) -> Option<Class> {
    CLASSES.iter().find(|(_, codes)| codes.split_whitespace().any(|known| known == code)).map(|(class, _)| *class)
}

/// `missing_scope` is the scope that Slack reports as missing. An unknown `code` is permanent.
pub(super) fn classify_failure(method: &str, code: &str, missing_scope: &str) -> Failure {
    let reject = |reason: &str| SendError::Rejected(format!("{reason} (`{method}` returned `{code}`.)"));
    match find_class(code).unwrap_or(permanent("Slack rejected the request.")) {
        Class::ServerError => SendError::MaybeSent(format!("`{method}` returned `{code}`")).into(),
        Class::Temporary(condition) => SendError::NotSent(condition.into()).into(),
        Class::ConversationGone => SendError::ConversationGone.into(),
        Class::MessageGone => SendError::MessageGone.into(),
        Class::MissingScope => {
            reject(&format!("The Slack app lacks the scope `{missing_scope}`. Add it, and reinstall the app.")).into()
        }
        Class::Permanent(cause, reason) => Failure { cause, error: reject(reason) },
    }
}
