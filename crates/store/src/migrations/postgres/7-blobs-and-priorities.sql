CREATE TABLE acp_blobs (
    blob_id     TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    session_key TEXT COLLATE "C",
    part_key    TEXT COLLATE "C",
    expires_at  BIGINT
);

CREATE TABLE acp_blob_chunks (
    blob_id     TEXT COLLATE "C" NOT NULL REFERENCES acp_blobs,
    byte_offset BIGINT NOT NULL,
    data        BYTEA NOT NULL,
    PRIMARY KEY (blob_id, byte_offset)
);

ALTER TABLE acp_outbox ADD COLUMN blob_id TEXT COLLATE "C";
ALTER TABLE acp_outbox ADD COLUMN is_control BIGINT NOT NULL DEFAULT 0;
ALTER TABLE acp_outbox ADD COLUMN is_promoted BIGINT NOT NULL DEFAULT 0;

UPDATE acp_outbox SET is_control = 1 WHERE state = 'pending' AND (part_key LIKE '%/reply/%' OR part_key LIKE '%/closed/%');

DROP INDEX acp_outbox_pending;
CREATE INDEX acp_outbox_pending ON acp_outbox (account_id, conversation_id, is_promoted DESC, part_id)
    WHERE state = 'pending';
