//! The message that is posted first, and then edited, on a platform that cannot deduplicate posts.

use crate::chat::conversation::Content;

/// An edit notifies nobody, so the placeholder carries the mentions, and its text is what a notification shows.
pub(super) fn build_placeholder(content: &Content) -> Content {
    let text = match (content.needs_attention(), &content.approval) {
        (false, _) => "…",
        (true, Some(_)) => "🔔 A request needs your answer…",
        (true, None) => "🔔 There is a new result…",
    };
    Content {
        notify: content.notify.clone(),
        also_notify: content.also_notify.clone(),
        is_alert: content.needs_attention(),
        ..Content::text(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_approvals_mentions_and_alerts_need_attention() {
        let contents = [
            Content { placement: Some(0), ..Content::text("Working") },
            Content { approval: Some("q1".into()), ..Content::text("Approve?") },
            Content { notify: Some("user".into()), ..Content::text("Done.") },
            Content { is_alert: true, ..Content::text("Failed") },
        ];

        let placeholders = contents.map(|content| build_placeholder(&content));

        assert_eq!(placeholders.each_ref().map(Content::needs_attention), [false, true, true, true]);
        assert_eq!(placeholders.each_ref().map(|placeholder| placeholder.text == "…"), [true, false, false, false]);
        assert!(placeholders.iter().all(|placeholder| placeholder.approval.is_none()));
    }
}
