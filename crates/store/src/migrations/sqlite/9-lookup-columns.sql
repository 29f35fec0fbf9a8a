-- Columns for values that queries filter by. A row whose JSON is invalid keeps the default.

-- The id of the agent's own session, which this session uses or is about to resume.
ALTER TABLE acp_sessions ADD COLUMN resume_id TEXT;
UPDATE acp_sessions SET resume_id = coalesce(
    iif(json_valid(memory_json), memory_json ->> '$.adopting', NULL),
    iif(json_valid(runtime_handle), runtime_handle ->> '$.process.client.handshake.memory.id', NULL),
    iif(json_valid(runtime_handle), runtime_handle ->> '$.memory.id', NULL)
) WHERE closed_at IS NULL;

-- The session that a schedule prompts. Null if it starts a new thread.
ALTER TABLE acp_schedules ADD COLUMN session_key TEXT;
UPDATE acp_schedules SET session_key = state_json ->> '$.aim.session' WHERE json_valid(state_json);

-- The approval that an event requests. Only pending approvals are looked up, so dormant sessions are not backfilled.
ALTER TABLE acp_events ADD COLUMN approval_id TEXT;
DROP TRIGGER acp_events_append_only;
UPDATE acp_events SET approval_id = payload_json ->> '$.approval.id'
    WHERE session_key IN (SELECT session_key FROM acp_sessions WHERE dormant = 0)
    AND kind = 'approval_asked' AND json_valid(payload_json);
CREATE TRIGGER acp_events_append_only BEFORE UPDATE ON acp_events
BEGIN
    SELECT RAISE(ABORT, 'events are append-only');
END;

-- 1 if `content_json` holds a file as base64, as in formats up to 5. The gateway moves that file to a blob.
ALTER TABLE acp_outbox ADD COLUMN has_inline_file INTEGER NOT NULL DEFAULT 0;
UPDATE acp_outbox SET has_inline_file = 1 WHERE state IN ('pending', 'parked') AND blob_id IS NULL
    AND iif(json_valid(content_json), json_type(content_json, '$.file'), NULL) = 'object';
UPDATE acp_outbox SET is_control = 1 WHERE state = 'pending'
    AND iif(json_valid(content_json), json_type(content_json, '$.buttons'), NULL) = 'array';

-- A digest of the request, which detects an idempotency key that is reused for another request. Null if unknown.
ALTER TABLE acp_idempotency ADD COLUMN request_digest TEXT;

-- Files of an erased session that an offline node must delete when it returns. The session's row no longer exists.
CREATE TABLE acp_file_erasures (
    session_key       TEXT NOT NULL PRIMARY KEY,
    node              TEXT NOT NULL,
    request_keys_json TEXT NOT NULL
);
