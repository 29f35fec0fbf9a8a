ALTER TABLE acp_idempotency ADD COLUMN session_key TEXT COLLATE "C";
CREATE INDEX acp_idempotency_by_session ON acp_idempotency (session_key, created_at);
CREATE INDEX acp_outbox_without_session ON acp_outbox (part_id) WHERE session_key IS NULL;
CREATE INDEX acp_events_bound ON acp_events (session_key) WHERE kind = 'bound';

CREATE TABLE acp_erasures (
    session_key TEXT COLLATE "C" NOT NULL PRIMARY KEY
);

CREATE TABLE acp_attachments (
    session_key TEXT COLLATE "C" NOT NULL,
    request_key TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (session_key, request_key)
);

DELETE FROM acp_account_notes WHERE name LIKE 'adapter/topics/%';
