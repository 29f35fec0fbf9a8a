-- The large values of a session's `memory_json`, which refers to each by its SHA-256.
CREATE TABLE acp_session_payloads (
    session_key  TEXT NOT NULL REFERENCES acp_sessions ON DELETE CASCADE,
    digest       TEXT NOT NULL,
    payload_json TEXT NOT NULL,
    PRIMARY KEY (session_key, digest)
);
