-- The `placement` that a turn's control message had when it was posted.
ALTER TABLE acp_outbox ADD COLUMN posted_placement INTEGER NOT NULL DEFAULT 0;
-- The last approval that the message showed, and when it appeared.
ALTER TABLE acp_outbox ADD COLUMN shown_approval_id TEXT;
ALTER TABLE acp_outbox ADD COLUMN shown_at INTEGER;
CREATE INDEX acp_outbox_shown_approvals ON acp_outbox (account_id, conversation_id, shown_at) WHERE shown_approval_id IS NOT NULL;
