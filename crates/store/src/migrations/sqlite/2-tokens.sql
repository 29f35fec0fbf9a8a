-- Credentials for the API over TCP. Only the SHA-256 of each secret is stored.

CREATE TABLE acp_tokens (
    digest      TEXT NOT NULL PRIMARY KEY,
    -- A 'link' is exchanged once for a 'login' to the console.
    kind        TEXT NOT NULL CHECK (kind IN ('token', 'link', 'login')),
    name        TEXT NOT NULL,
    scopes_json TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    expires_at  INTEGER
) WITHOUT ROWID;
CREATE UNIQUE INDEX acp_tokens_one_name ON acp_tokens (name) WHERE kind = 'token';
