-- The session that a result belongs to. Null if unknown, and empty if the result holds no text.
ALTER TABLE acp_idempotency ADD COLUMN session_key TEXT;
CREATE INDEX acp_idempotency_by_session ON acp_idempotency (session_key, created_at);
CREATE INDEX acp_outbox_without_session ON acp_outbox (part_id) WHERE session_key IS NULL;
CREATE INDEX acp_events_bound ON acp_events (session_key) WHERE kind = 'bound';

-- A session whose erasure has begun. Its row stays until the deleted text has also left the WAL.
CREATE TABLE acp_erasures (
    session_key TEXT NOT NULL PRIMARY KEY
) WITHOUT ROWID;

-- The requests that brought files to a session. A steer or a refused prompt has no run that would name its request.
CREATE TABLE acp_attachments (
    session_key TEXT NOT NULL,
    request_key TEXT NOT NULL,
    PRIMARY KEY (session_key, request_key)
) WITHOUT ROWID;

-- These held the names of Telegram topics, which are the first lines of prompts.
DELETE FROM acp_account_notes WHERE name LIKE 'adapter/topics/%';
