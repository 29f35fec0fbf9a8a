use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::*;

/// The codes that Slack's reference lists for any method, as of December 2026.
const COMMON_CODES: &str =
    "access_denied accesslimited account_inactive deprecated_endpoint ekm_access_denied enterprise_is_restricted
    fatal_error internal_error invalid_arg_name invalid_arguments invalid_array_arg invalid_auth invalid_charset
    invalid_form_data invalid_post_type is_bot method_deprecated missing_post_type missing_scope no_permission
    not_allowed_token_type not_authed org_login_required ratelimited request_timeout service_unavailable
    team_added_to_org token_expired token_revoked two_factor_setup_required unknown_method";

/// The further codes of each method that the adapter calls.
const METHOD_CODES: &[(&str, &str)] = &[
    (
        "agents.sessions.rename",
        "channel_not_found feature_disabled invalid_name is_archived name_taken not_authorized session_not_found
        thread_ts_not_allowed thread_ts_required",
    ),
    (
        "agents.sessions.setStatus",
        "channel_not_found feature_disabled invalid_status not_authorized thread_ts_not_allowed thread_ts_required
        user_not_found",
    ),
    ("apps.connections.open", "forbidden_team insecure_request missing_args"),
    (
        "assistant.threads.setStatus",
        "channel_not_found invalid_thread_ts method_not_supported_for_channel_type reserved_username",
    ),
    ("auth.test", ""),
    ("chat.delete", "cant_delete_message channel_not_found invalid_channel_id message_not_found"),
    (
        "chat.postEphemeral",
        "cannot_reply_to_message channel_not_found invalid_attachments invalid_blocks invalid_blocks_format
        is_archived markdown_text_conflict message_limit_exceeded messages_tab_disabled msg_too_long no_text
        not_in_channel restricted_action restricted_action_read_only_channel too_many_attachments
        user_not_in_channel",
    ),
    (
        "chat.postMessage",
        "agent_prompt_display_not_allowed app_access_restricted as_user_not_supported
        attachment_payload_limit_exceeded cannot_reply_to_message channel_not_found draft_already_deleted
        draft_already_sent draft_has_conflict draft_not_found duplicate_channel_not_found
        duplicate_message_not_found invalid_blocks invalid_blocks_format invalid_metadata_format
        invalid_metadata_schema is_archived markdown_text_conflict message_limit_exceeded messages_tab_disabled
        metadata_must_be_sent_from_app metadata_too_large missing_file_data msg_blocks_too_long no_text
        not_in_channel posting_to_channel_denied rate_limited restricted_action
        restricted_action_non_threadable_channel restricted_action_read_only_channel restricted_action_thread_locked
        restricted_action_thread_only_channel send_on_behalf_not_allowed slack_connect_canvas_sharing_blocked
        slack_connect_file_link_sharing_blocked slack_connect_lists_sharing_blocked team_not_found
        too_many_attachments too_many_contact_cards",
    ),
    (
        "chat.update",
        "as_user_not_supported block_mismatch blocked_file_type cant_broadcast_message cant_update_message
        channel_not_found edit_window_closed external_channel_migrating file_deleted file_is_deleted file_not_found
        file_share_limit_reached invalid_attachments invalid_blocks invalid_blocks_format invalid_channel_id
        invalid_metadata_format invalid_metadata_schema is_inactive markdown_text_conflict max_file_sharing_exceeded
        message_limit_exceeded message_not_found metadata_must_be_sent_from_app metadata_too_large msg_too_long
        no_dual_broadcast_content_update no_text posting_to_channel_denied slack_connect_blocked_file_type
        slack_connect_canvas_sharing_blocked slack_connect_clip_sharing_blocked
        slack_connect_file_link_sharing_blocked slack_connect_file_upload_sharing_blocked streaming_state_conflict
        team_not_found too_many_attachments unable_to_share_files update_failed",
    ),
    (
        "conversations.history",
        "channel_is_limited_access channel_not_found invalid_cursor invalid_metadata_filter_keys invalid_ts_latest
        invalid_ts_oldest not_in_channel restricted_action",
    ),
    ("conversations.info", "channel_is_limited_access channel_not_found external_channel_migrating"),
    (
        "conversations.replies",
        "channel_not_found invalid_cursor invalid_metadata_filter_keys invalid_ts_latest invalid_ts_oldest
        list_record_comment_fetch_failed method_not_supported_for_channel_type thread_not_found",
    ),
    (
        "files.completeUploadExternal",
        "blocked_file_type channel_not_found channels_limit_exceeded file_not_found file_type_not_allowed
        file_update_failed file_upload_quota_exceeded file_uploads_except_images_disabled invalid_blocks
        invalid_channel msg_too_long not_in_channel posting_to_channel_denied slack_connect_blocked_file_type
        slack_connect_clip_sharing_blocked slack_connect_file_upload_sharing_blocked user_is_external_guest",
    ),
    (
        "files.delete",
        "cant_delete_file delete_not_allowed file_deleted file_deleting_disabled file_not_found use_skills_api",
    ),
    (
        "files.getUploadURLExternal",
        "alt_txt_too_large file_type_not_allowed file_upload_size_restricted file_uploads_disabled
        file_uploads_except_images_disabled missing_argument snippet_too_large storage_limit_reached
        unknown_snippet_type unknown_subtype user_is_external_guest",
    ),
    (
        "files.info",
        "canvas_disabled_file_team canvas_disabled_user_team canvas_globally_disabled file_deleted file_not_found
        not_visible slack_connect_canvas_sharing_blocked template_not_visible",
    ),
    (
        "reactions.add",
        "already_reacted bad_timestamp channel_not_found external_channel_migrating invalid_name is_archived
        message_not_found no_access no_item_specified not_reactable thread_locked too_many_emoji too_many_reactions",
    ),
    (
        "reactions.remove",
        "bad_timestamp channel_not_found external_channel_migrating file_comment_not_found file_not_found
        invalid_name message_not_found no_access no_item_specified no_reaction thread_locked",
    ),
    ("usergroups.list", "invalid_cursor invalid_team missing_argument plan_upgrade_required users_not_found"),
    ("usergroups.users.list", "invalid_cursor no_such_subteam plan_upgrade_required"),
    (
        "users.conversations",
        "invalid_cursor invalid_limit invalid_types method_not_supported_for_channel_type missing_argument",
    ),
    ("users.info", "too_many_users user_not_found user_not_visible"),
];

/// Adds each string literal under `path` that names a method, such as `chat.update`.
fn collect_methods(path: &Path, methods: &mut BTreeSet<String>) {
    const FAMILIES: &str = "agents apps assistant auth chat conversations files reactions usergroups users views";
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| collect_methods(&entry.unwrap().path(), methods));
    }
    let is_method = |literal: &&str| {
        literal.split_once('.').is_some_and(|(family, _)| FAMILIES.split(' ').any(|known| known == family))
            && literal.chars().all(|character| character.is_ascii_alphabetic() || character == '.')
    };
    methods.extend(fs::read_to_string(path).unwrap().split('"').filter(is_method).map(str::to_owned));
}

#[test]
fn every_documented_code_of_every_called_method_has_one_class() {
    let mut methods = BTreeSet::new();
    collect_methods(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/slack"), &mut methods);
    assert_eq!(methods, METHOD_CODES.iter().map(|(method, _)| (*method).to_owned()).collect());

    let lists = METHOD_CODES.iter().map(|(_, codes)| *codes).chain([COMMON_CODES]);
    let documented: BTreeSet<_> = lists.flat_map(str::split_whitespace).collect();
    let mut classified: Vec<_> = CLASSES.iter().flat_map(|(_, codes)| codes.split_whitespace()).collect();
    classified.sort_unstable();
    assert_eq!(classified, Vec::from_iter(documented));
}

#[test]
fn a_code_determines_whether_and_how_a_call_is_repeated() {
    let classify = |code| classify_failure("chat.update", code, "chat:write");
    assert!(matches!(classify("update_failed").error, SendError::MaybeSent(_)));
    assert!(matches!(classify("external_channel_migrating").error, SendError::NotSent(_)));
    assert_eq!(classify("block_mismatch").cause, Cause::InvalidBlocks);
    assert_eq!(classify("edit_window_closed").cause, Cause::NotEditable);
    let expected = "Slack rejected the request. (`chat.update` returned `new_code`.)";
    assert_eq!(classify("new_code"), SendError::Rejected(expected.into()).into());
}
