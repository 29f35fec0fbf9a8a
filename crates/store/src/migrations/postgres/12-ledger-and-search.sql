CREATE TABLE acp_ledger (
    day         TEXT COLLATE "C" NOT NULL,
    user_id     TEXT COLLATE "C" NOT NULL,
    project     TEXT COLLATE "C" NOT NULL,
    agent       TEXT COLLATE "C" NOT NULL,
    currency    TEXT COLLATE "C" NOT NULL,
    user_name   TEXT COLLATE "C" NOT NULL,
    token_count BIGINT NOT NULL,
    cost_micros BIGINT NOT NULL,
    PRIMARY KEY (day, user_id, project, agent, currency)
);

ALTER TABLE acp_sessions ADD COLUMN needs_indexing BIGINT NOT NULL DEFAULT 1;
CREATE INDEX acp_sessions_to_index ON acp_sessions (created_at, session_key) WHERE needs_indexing = 1;
CREATE INDEX acp_sessions_by_owner ON acp_sessions (owner, session_key);

CREATE TABLE acp_search_sessions (
    session_id   BIGINT PRIMARY KEY,
    session_key  TEXT COLLATE "C" NOT NULL UNIQUE,
    indexed_seq  BIGINT NOT NULL,
    partial_word TEXT COLLATE "C" NOT NULL,
    active_at    BIGINT NOT NULL
);

CREATE TABLE acp_search_documents (
    document_id BIGINT PRIMARY KEY,
    after_seq   BIGINT NOT NULL,
    last_seq    BIGINT NOT NULL,
    terms       TEXT COLLATE "C" NOT NULL
);
-- Every query scans the list of pending entries, so its limit is 256 kB instead of 4 MB.
CREATE INDEX search_index ON acp_search_documents USING gin (string_to_array(terms, ' '))
    WITH (gin_pending_list_limit = 256);
