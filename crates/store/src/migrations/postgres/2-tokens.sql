CREATE TABLE acp_tokens (
    digest      TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    kind        TEXT COLLATE "C" NOT NULL CHECK (kind IN ('token', 'link', 'login')),
    name        TEXT COLLATE "C" NOT NULL,
    scopes_json TEXT COLLATE "C" NOT NULL,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT
);
CREATE UNIQUE INDEX acp_tokens_one_name ON acp_tokens (name) WHERE kind = 'token';
