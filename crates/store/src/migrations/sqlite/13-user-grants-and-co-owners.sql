-- The users whom an admin allowed from chat or the API.
CREATE TABLE acp_user_grants (
    account_id TEXT NOT NULL,
    user_id    TEXT NOT NULL,
    name       TEXT NOT NULL,
    granted_by TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    PRIMARY KEY (account_id, user_id)
) WITHOUT ROWID;

-- The co-owners in each session's `profile_json`.
CREATE TABLE acp_session_co_owners (
    session_key  TEXT NOT NULL REFERENCES acp_sessions ON DELETE CASCADE,
    principal_id TEXT NOT NULL,
    PRIMARY KEY (session_key, principal_id)
) WITHOUT ROWID;
