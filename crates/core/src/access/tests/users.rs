use super::{create_account, create_sender, create_thread};
use crate::access::policy::{Operation, authorize, check_channel_allowed, check_enabled};
use crate::access::principal::Principal;
use crate::access::visibility::{check_doctor_allowed, check_session_visible, get_owner_filter};
use crate::chat::conversation::{Conversation, ConversationKind, Sender};
use crate::config::{Account, Acp};
use crate::error::Code;

/// `None` if `sender` is refused, or else whether they are an admin.
fn get_admin_flag(account: &Account, sender: &Sender) -> Option<bool> {
    authorize(account, sender, &create_thread("general")).map(|principal| principal.admin)
}

fn authorize_user(id: &str) -> Principal {
    authorize(&create_account(), &create_sender(id), &create_thread("general")).unwrap()
}

#[test]
fn a_user_is_authorized_by_id_or_by_role() {
    let with_role = |role: &str| Sender { roles: vec![role.into()], ..create_sender("carol") };
    let senders =
        [create_sender("alice"), create_sender("bob"), with_role("staff"), with_role("guest"), create_sender("eve")];
    let flags = senders.map(|sender| get_admin_flag(&create_account(), &sender));
    assert_eq!(flags, [Some(true), Some(false), Some(false), None, None]);
}

#[test]
fn without_admins_listed_users_are_admins_and_role_members_are_not() {
    let account = Account { admins: Vec::new(), ..create_account() };
    assert_eq!(get_admin_flag(&account, &create_sender("bob")), Some(true));
    assert_eq!(
        get_admin_flag(&account, &Sender { roles: vec!["staff".into()], ..create_sender("carol") }),
        Some(false)
    );
}

#[test]
fn an_empty_allowlist_authorizes_nobody_and_no_allowlist_authorizes_a_bot() {
    assert_eq!(get_admin_flag(&Account::new("chat".into()), &create_sender("alice")), None);
    assert_eq!(get_admin_flag(&create_account(), &Sender { is_bot: true, ..create_sender("alice") }), None);
}

#[test]
fn allowed_channels_apply_to_admins_and_to_the_api_alike() {
    let account = Account { allow_channels: vec!["general".into()], ..create_account() };
    let create_conversation = |id: &str, kind| Conversation { id: id.into(), kind };
    for (conversation, is_allowed) in [
        (create_conversation("general", ConversationKind::Channel), true),
        (create_thread("general"), true),
        (create_conversation("random", ConversationKind::Channel), false),
        (create_thread("random"), false),
        (create_conversation("direct", ConversationKind::Direct), false),
    ] {
        assert_eq!(
            authorize(&account, &create_sender("alice"), &conversation).is_some(),
            is_allowed,
            "{conversation:?}"
        );
        assert_eq!(check_channel_allowed(&account, &conversation).is_ok(), is_allowed, "{conversation:?}");
        assert_eq!(check_channel_allowed(&create_account(), &conversation), Ok(()));
    }
}

#[test]
fn a_disabled_feature_names_its_config_key() {
    let (mut acp, account) = (Acp::default(), Account { binds_threads: false, ..create_account() });
    assert!(check_enabled(&acp, Operation::Bind(&account)).unwrap_err().fix.contains("spawnAcpSessions"));
    acp.dispatch.enabled = false;
    assert_eq!(check_enabled(&acp, Operation::Spawn), Ok(()));
    assert_eq!(check_enabled(&acp, Operation::Dispatch).unwrap_err().code, Code::DispatchDisabled);
    acp.enabled = false;
    for operation in [Operation::Spawn, Operation::Dispatch, Operation::Bind(&create_account())] {
        assert!(check_enabled(&acp, operation).unwrap_err().fix.contains("`acp.enabled`"), "{operation:?}");
    }
}

#[test]
fn a_session_is_visible_to_its_owner_to_admins_and_in_its_thread() {
    let (admin, user) = (authorize_user("alice"), authorize_user("bob"));
    assert_eq!(check_session_visible(&user, "chat:bob", false), Ok(()));
    assert_eq!(check_session_visible(&user, "chat:carol", true), Ok(()));
    assert_eq!(check_session_visible(&admin, "chat:carol", false), Ok(()));
    for owner in ["chat:carol", "other:bob", "local"] {
        assert_eq!(check_session_visible(&user, owner, false).unwrap_err().code, Code::PolicyRejected, "{owner}");
    }
}

#[test]
fn only_admins_list_everything_and_run_the_doctor() {
    for admin in [authorize_user("alice"), Principal::operator()] {
        assert_eq!((get_owner_filter(&admin), check_doctor_allowed(&admin)), (None, Ok(())));
    }
    assert_eq!(get_owner_filter(&authorize_user("bob")).as_deref(), Some("chat:bob"));
    assert_eq!(check_doctor_allowed(&authorize_user("bob")).unwrap_err().code, Code::PolicyRejected);
}
