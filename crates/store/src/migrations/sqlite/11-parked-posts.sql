-- 1 if the entry was parked while its post was unconfirmed. It stays 1 if a lookup then finds that post.
ALTER TABLE acp_outbox ADD COLUMN has_parked_post INTEGER NOT NULL DEFAULT 0;
-- The conversation's confirmed posts before and after that one.
ALTER TABLE acp_outbox ADD COLUMN previous_message_id TEXT;
ALTER TABLE acp_outbox ADD COLUMN next_message_id TEXT;
CREATE INDEX acp_outbox_parked_posts ON acp_outbox (account_id, conversation_id) WHERE has_parked_post = 1;
