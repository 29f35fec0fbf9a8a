-- The last acknowledged revision while an older edit may still overwrite it, and when to repeat the edit.
ALTER TABLE acp_outbox ADD COLUMN shown_revision INTEGER;
ALTER TABLE acp_outbox ADD COLUMN repeat_at INTEGER;
