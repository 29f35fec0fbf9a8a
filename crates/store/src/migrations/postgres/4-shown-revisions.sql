ALTER TABLE acp_outbox ADD COLUMN shown_revision BIGINT;
ALTER TABLE acp_outbox ADD COLUMN repeat_at BIGINT;
