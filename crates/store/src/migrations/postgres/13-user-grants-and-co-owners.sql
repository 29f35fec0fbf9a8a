CREATE TABLE acp_user_grants (
    account_id TEXT COLLATE "C" NOT NULL,
    user_id    TEXT COLLATE "C" NOT NULL,
    name       TEXT COLLATE "C" NOT NULL,
    granted_by TEXT COLLATE "C" NOT NULL,
    granted_at BIGINT NOT NULL,
    PRIMARY KEY (account_id, user_id)
);

CREATE TABLE acp_session_co_owners (
    session_key  TEXT COLLATE "C" NOT NULL REFERENCES acp_sessions ON DELETE CASCADE,
    principal_id TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (session_key, principal_id)
);
