CREATE TABLE acp_session_payloads (
    session_key  TEXT COLLATE "C" NOT NULL REFERENCES acp_sessions ON DELETE CASCADE,
    digest       TEXT COLLATE "C" NOT NULL,
    payload_json TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (session_key, digest)
);
