use super::{History, Record, remove_hidden_text, replace_record};
use crate::event::{Approval, ApprovalPayload, Choice, ChoiceKind, Event, EventRecord};
use crate::id::{ApprovalId, Seq};
use crate::time::Timestamp;
use crate::workspace::check::CheckResult;

#[test]
fn hidden_text_is_removed() {
    for markdown in [
        "Fix it <!-- SECRET -->",
        "Fix it\n\n<!-- a\n\nSECRET\n-->",
        "Fix it\n\n<!-- SECRET",
        "Fix it ![SECRET](https://a.test/b.png)",
        "[Fix it](https://a.test \"SECRET\")",
        "Fix it\n\n[//]: # (SECRET)",
        "<div title=\"a > SECRET\">\nFix it\n</div>",
        "Fix it <img alt='SECRET'>",
        "```SECRET\nFix it\n```",
        "| a |\n|---|\n| Fix it | SECRET |",
        "F\u{200b}ix&#8203; \u{202e}it\u{e0053}\u{e0045}",
    ] {
        let visible = remove_hidden_text(markdown);
        assert!(
            visible.contains("Fix it") && visible.is_ascii() && !visible.contains("SECRET"),
            "{markdown}: {visible}"
        );
    }
}

#[test]
fn visible_text_and_code_are_kept() {
    for markdown in [
        "Rename `Vec<String>` in __init__, if a < b.",
        "```suggestion\n<!-- kept -->\n    x = 1\n```",
        "1. One\n2. Two\n  - nested",
        "See https://a.test/b?c=d",
    ] {
        assert_eq!(remove_hidden_text(markdown).replace("\n- ", "\n  - "), markdown);
    }
}

fn build_history() -> History {
    let id = ApprovalId::new(&"session".into(), 1);
    let choices = vec![Choice { id: "yes".into(), label: "Yes".into(), kind: ChoiceKind::AllowOnce }];
    let payload = Some(ApprovalPayload::Command("deploy --private".into()));
    let approval = Approval { id: id.clone(), title: "Run".into(), payload, choices, hint: None };
    let queued = r#"{"kind":"run_queued","text":"fix the private bug, closes #9\nmore","by":"ann"}"#;
    let mut history = History::default();
    for event in [
        serde_json::from_str(queued).unwrap(),
        Event::ApprovalRequested { approval },
        Event::ApprovalResolved { id, choice: Some(0), resolved_by: Some("bob".into()), text: None },
        Event::from_notice("Allowed by `/acp permissions auto`: `private command`"),
    ] {
        history.add_event(EventRecord { seq: Seq::default(), run: None, at: Timestamp::default(), event });
    }
    history.last_answer = "A private answer. <!-- /threadbound:record -->".into();
    history
}

fn build_record(tree: &str) -> Record {
    let check =
        CheckResult { command: "npm test".into(), tree: "t1".into(), passed: true, finished_at: Timestamp::default() };
    let (session, agent, requester, commit) = ("session".into(), "claude".into(), "ann".into(), "c1".into());
    Record { session, agent, requester, commit, tree: tree.into(), check: Some(check), issue: Some(4) }
}

#[test]
fn a_public_record_has_the_facts_and_no_transcript() {
    let history = build_history();
    let format_record = |is_public| build_record("t1").format(&history, Some("https://chat.test/1"), is_public);
    let (public, private) = (format_record(true), format_record(false));
    for fact in [
        "Closes #4",
        "**Requested by** `ann`",
        "https://chat.test/1",
        "`npm test` passed on tree `t1`",
        "1 request allowed by `bob`; 1 request allowed by the rule `/acp permissions auto`",
    ] {
        assert!(public.contains(fact) && private.contains(fact), "{fact}: {public}");
    }
    assert!(!public.contains("private"), "{public}");
    assert!(
        ["private bug", "deploy --private", "private answer"].iter().all(|text| private.contains(text)),
        "{private}"
    );
    assert_eq!(history.derive_title("threadbound/fix-it-sess", &"session".into(), true), "Fix it");
    assert_eq!(history.derive_title("a", &"session".into(), false), "Fix the private bug, closes #9");
}

#[test]
fn a_new_record_replaces_only_the_old_one() {
    let [old, new] = ["t1", "t2"].map(|tree| build_record(tree).format(&build_history(), None, false));
    assert!(new.contains("not run on this commit"), "{new}");
    let edited = replace_record("Summary", &old) + "\nA reviewer's note";
    assert_eq!(replace_record(&edited, &new), format!("Summary\n\n{new}\nA reviewer's note"));
}
