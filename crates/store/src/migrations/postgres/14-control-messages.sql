ALTER TABLE acp_outbox ADD COLUMN posted_placement BIGINT NOT NULL DEFAULT 0;
ALTER TABLE acp_outbox ADD COLUMN shown_approval_id TEXT COLLATE "C";
ALTER TABLE acp_outbox ADD COLUMN shown_at BIGINT;
CREATE INDEX acp_outbox_shown_approvals ON acp_outbox (account_id, conversation_id, shown_at) WHERE shown_approval_id IS NOT NULL;
