-- Returns null if the JSON is invalid. PostgreSQL rejects an escaped NUL, which no extracted value contains.
CREATE FUNCTION acp_parse_json(document TEXT) RETURNS JSONB LANGUAGE plpgsql AS $$
BEGIN
    RETURN replace(document, E'\\u0000', E'\\u0020')::JSONB;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN NULL;
END
$$;

ALTER TABLE acp_sessions ADD COLUMN resume_id TEXT COLLATE "C";
UPDATE acp_sessions SET resume_id = coalesce(
    acp_parse_json(memory_json) ->> 'adopting',
    acp_parse_json(runtime_handle) #>> '{process,client,handshake,memory,id}',
    acp_parse_json(runtime_handle) #>> '{memory,id}'
) WHERE closed_at IS NULL;

ALTER TABLE acp_schedules ADD COLUMN session_key TEXT COLLATE "C";
UPDATE acp_schedules SET session_key = acp_parse_json(state_json) #>> '{aim,session}';

ALTER TABLE acp_events ADD COLUMN approval_id TEXT COLLATE "C";
ALTER TABLE acp_events DISABLE TRIGGER acp_events_append_only;
UPDATE acp_events SET approval_id = acp_parse_json(payload_json) #>> '{approval,id}'
    WHERE session_key IN (SELECT session_key FROM acp_sessions WHERE dormant = 0) AND kind = 'approval_asked';
ALTER TABLE acp_events ENABLE TRIGGER acp_events_append_only;

ALTER TABLE acp_outbox ADD COLUMN has_inline_file BIGINT NOT NULL DEFAULT 0;
UPDATE acp_outbox SET has_inline_file = 1 WHERE state IN ('pending', 'parked') AND blob_id IS NULL
    AND jsonb_typeof(acp_parse_json(content_json) -> 'file') = 'object';
UPDATE acp_outbox SET is_control = 1 WHERE state = 'pending'
    AND jsonb_typeof(acp_parse_json(content_json) -> 'buttons') = 'array';

ALTER TABLE acp_idempotency ADD COLUMN request_digest TEXT COLLATE "C";

DROP FUNCTION acp_parse_json;

CREATE TABLE acp_file_erasures (
    session_key       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    node              TEXT COLLATE "C" NOT NULL,
    request_keys_json TEXT COLLATE "C" NOT NULL
);
