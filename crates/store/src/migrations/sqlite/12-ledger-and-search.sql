-- What turns used. It names no session, so an erasure keeps it.
CREATE TABLE acp_ledger (
    -- `YYYY-MM-DD`, in UTC.
    day         TEXT NOT NULL,
    user_id     TEXT NOT NULL,
    -- Empty if the session has no project.
    project     TEXT NOT NULL,
    agent       TEXT NOT NULL,
    -- Empty in a row that counts tokens.
    currency    TEXT NOT NULL,
    user_name   TEXT NOT NULL,
    token_count INTEGER NOT NULL,
    cost_micros INTEGER NOT NULL,
    PRIMARY KEY (day, user_id, project, agent, currency)
) WITHOUT ROWID;

-- 1 if the session has changed since it was last indexed. The default makes the indexer read all existing history.
ALTER TABLE acp_sessions ADD COLUMN needs_indexing INTEGER NOT NULL DEFAULT 1;
CREATE INDEX acp_sessions_to_index ON acp_sessions (created_at, session_key) WHERE needs_indexing = 1;
CREATE INDEX acp_sessions_by_owner ON acp_sessions (owner, session_key);

CREATE TABLE acp_search_sessions (
    session_id   INTEGER PRIMARY KEY,
    session_key  TEXT NOT NULL UNIQUE,
    indexed_seq  INTEGER NOT NULL,
    -- The end of the answer at `indexed_seq`, if the next event may continue that word.
    partial_word TEXT NOT NULL,
    active_at    INTEGER NOT NULL
);

-- The terms that first occur in a session's events after `after_seq`, up to and including `last_seq`.
CREATE TABLE acp_search_documents (
    -- Its upper 32 bits are the `session_id`.
    document_id INTEGER PRIMARY KEY,
    after_seq   INTEGER NOT NULL,
    last_seq    INTEGER NOT NULL,
    -- Hashes of words, separated by spaces.
    terms       TEXT NOT NULL
);
CREATE VIRTUAL TABLE search_index USING fts5(
    terms, content = 'acp_search_documents', content_rowid = 'document_id', tokenize = 'ascii', detail = none,
    columnsize = 0
);
-- Otherwise a deleted term stays in the file until its segment is merged.
INSERT INTO search_index (search_index, rank) VALUES ('secure-delete', 1);
