-- The bytes of outgoing files, outside the outbox rows that are read and rewritten all the time.
CREATE TABLE acp_blobs (
    blob_id     TEXT NOT NULL PRIMARY KEY,
    session_key TEXT,
    -- The outbox row that sends it. Null while it is being written.
    part_key    TEXT,
    -- When it is deleted if no outbox row refers to it by then.
    expires_at  INTEGER
);

CREATE TABLE acp_blob_chunks (
    blob_id     TEXT NOT NULL REFERENCES acp_blobs,
    byte_offset INTEGER NOT NULL,
    data        BLOB NOT NULL,
    PRIMARY KEY (blob_id, byte_offset)
);

ALTER TABLE acp_outbox ADD COLUMN blob_id TEXT;
-- 1 if the entry may overtake a backlog.
ALTER TABLE acp_outbox ADD COLUMN is_control INTEGER NOT NULL DEFAULT 0;
-- 1 if the delivery queue has moved the entry ahead of all entries that are not promoted.
ALTER TABLE acp_outbox ADD COLUMN is_promoted INTEGER NOT NULL DEFAULT 0;

UPDATE acp_outbox SET is_control = 1 WHERE state = 'pending' AND (part_key LIKE '%/reply/%' OR part_key LIKE '%/closed/%');

DROP INDEX acp_outbox_pending;
CREATE INDEX acp_outbox_pending ON acp_outbox (account_id, conversation_id, is_promoted DESC, part_id)
    WHERE state = 'pending';
