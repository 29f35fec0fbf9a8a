ALTER TABLE acp_outbox ADD COLUMN has_parked_post BIGINT NOT NULL DEFAULT 0;
ALTER TABLE acp_outbox ADD COLUMN previous_message_id TEXT COLLATE "C";
ALTER TABLE acp_outbox ADD COLUMN next_message_id TEXT COLLATE "C";
CREATE INDEX acp_outbox_parked_posts ON acp_outbox (account_id, conversation_id) WHERE has_parked_post = 1;
