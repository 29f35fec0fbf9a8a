-- Times are milliseconds since the Unix epoch.

CREATE TABLE acp_sessions (
    session_key    TEXT NOT NULL PRIMARY KEY,
    backend        TEXT NOT NULL,
    agent          TEXT NOT NULL,
    mode           TEXT NOT NULL CHECK (mode IN ('persistent', 'oneshot')),
    cwd            TEXT NOT NULL,
    label          TEXT,
    owner          TEXT NOT NULL,
    account_id     TEXT,
    state          TEXT NOT NULL CHECK (state IN ('creating', 'idle', 'running', 'cancelling', 'error', 'closed')),
    -- 1 if an agent process is, or may be, running.
    awake          INTEGER NOT NULL DEFAULT 0,
    -- 1 if the session has no pending work, so that it needs no actor at startup.
    dormant        INTEGER NOT NULL DEFAULT 0,
    last_seq       INTEGER NOT NULL DEFAULT 0,
    last_error     TEXT,
    created_at     INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL,
    active_at      INTEGER NOT NULL DEFAULT 0,
    -- The expiry time, computed from the config at the last transition.
    expires_at     INTEGER,
    closed_at      INTEGER,
    -- Opaque backend state: the read position, the numbered frames and the agent's session id.
    runtime_handle TEXT,
    -- 1 if the session was deleted. Its rows are erased once it is dormant.
    erase          INTEGER NOT NULL DEFAULT 0,
    -- The number of child sessions that its agent has spawned.
    children       INTEGER NOT NULL DEFAULT 0,
    profile_json   TEXT NOT NULL DEFAULT '{}',
    memory_json    TEXT NOT NULL DEFAULT '{}'
);
CREATE INDEX acp_sessions_by_age ON acp_sessions (created_at, session_key);
CREATE INDEX acp_sessions_open ON acp_sessions (created_at, session_key) WHERE closed_at IS NULL;
CREATE INDEX acp_sessions_stirring ON acp_sessions (session_key) WHERE dormant = 0;
CREATE INDEX acp_sessions_by_label ON acp_sessions (lower(label)) WHERE label IS NOT NULL;
CREATE UNIQUE INDEX acp_sessions_one_label ON acp_sessions (lower(label)) WHERE closed_at IS NULL;

-- The options and commands that a session's agent last advertised. They are large and rarely change.
CREATE TABLE acp_offers (
    session_key TEXT NOT NULL PRIMARY KEY REFERENCES acp_sessions,
    offer_json  TEXT NOT NULL
);

CREATE TABLE acp_runs (
    run_id               TEXT NOT NULL PRIMARY KEY,
    session_key          TEXT NOT NULL REFERENCES acp_sessions,
    state                TEXT NOT NULL CHECK (state IN ('queued', 'running', 'completed', 'failed', 'cancelled')),
    requester_message_id TEXT,
    idempotency_key      TEXT NOT NULL,
    created_at           INTEGER NOT NULL,
    started_at           INTEGER,
    ended_at             INTEGER,
    error_code           TEXT,
    error_message        TEXT,
    -- The prompt and its queue position, while the run is queued. Afterwards the text is in `acp_events`.
    queued_json          TEXT
);
CREATE INDEX acp_runs_by_state ON acp_runs (session_key, state);
CREATE UNIQUE INDEX acp_runs_one_active ON acp_runs (session_key) WHERE state = 'running';

CREATE TABLE acp_bindings (
    binding_key TEXT NOT NULL PRIMARY KEY,
    account_id  TEXT NOT NULL,
    channel_id  TEXT NOT NULL,
    -- Null until the thread's root message has been posted.
    thread_id   TEXT,
    session_key TEXT NOT NULL UNIQUE REFERENCES acp_sessions,
    bound_at    INTEGER NOT NULL,
    expires_at  INTEGER,
    state_json  TEXT NOT NULL,
    UNIQUE (account_id, thread_id)
);

CREATE TABLE acp_events (
    event_id     INTEGER PRIMARY KEY,
    session_key  TEXT NOT NULL REFERENCES acp_sessions,
    run_id       TEXT,
    seq          INTEGER NOT NULL CHECK (seq > 0),
    kind         TEXT NOT NULL,
    payload_json TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    UNIQUE (session_key, seq)
);
CREATE TRIGGER acp_events_append_only BEFORE UPDATE ON acp_events
BEGIN
    SELECT RAISE(ABORT, 'events are append-only');
END;

CREATE TABLE acp_delivery_checkpoint (
    run_id          TEXT NOT NULL PRIMARY KEY REFERENCES acp_runs,
    last_event_seq  INTEGER NOT NULL,
    last_message_id TEXT,
    updated_at      INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE acp_idempotency (
    scope           TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    result_json     TEXT NOT NULL,
    created_at      INTEGER NOT NULL,
    PRIMARY KEY (scope, idempotency_key)
) WITHOUT ROWID;

CREATE TABLE acp_outbox (
    -- Defines the sending order.
    part_id         INTEGER PRIMARY KEY,
    part_key        TEXT NOT NULL UNIQUE,
    account_id      TEXT NOT NULL,
    conversation_id TEXT NOT NULL,
    session_key     TEXT,
    run_id          TEXT,
    -- The last event that the message renders.
    seq             INTEGER,
    -- 'dropped' means that it will never be sent, for example because its conversation was deleted.
    state           TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'delivered', 'parked', 'dropped')),
    is_final        INTEGER NOT NULL,
    revision        INTEGER NOT NULL DEFAULT 1,
    generation      INTEGER NOT NULL DEFAULT 0,
    message_id      TEXT,
    reason          TEXT,
    queued_at       INTEGER NOT NULL,
    content_json    TEXT NOT NULL
);
CREATE INDEX acp_outbox_pending ON acp_outbox (account_id, conversation_id, part_id) WHERE state = 'pending';
CREATE INDEX acp_outbox_parked ON acp_outbox (session_key) WHERE state = 'parked';

CREATE TABLE acp_conversations (
    account_id      TEXT NOT NULL,
    conversation_id TEXT NOT NULL,
    -- The position of the newest processed message.
    inbound_cursor  INTEGER NOT NULL DEFAULT 0,
    -- The bot's newest confirmed message. The lookup of an unconfirmed post starts after it.
    last_sent_id    TEXT,
    -- Null unless the conversation was unbound. Then 1 if the notice about that has been sent.
    vacancy_told    INTEGER,
    PRIMARY KEY (account_id, conversation_id)
) WITHOUT ROWID;

CREATE TABLE acp_schedules (
    schedule_id TEXT NOT NULL PRIMARY KEY,
    author      TEXT NOT NULL,
    -- Null while the schedule is paused.
    next_at     INTEGER,
    state_json  TEXT NOT NULL
);
CREATE INDEX acp_schedules_due ON acp_schedules (next_at) WHERE next_at IS NOT NULL;

-- Key-value state that an adapter keeps across restarts, such as its resume position.
CREATE TABLE acp_account_notes (
    account_id TEXT NOT NULL,
    name       TEXT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (account_id, name)
) WITHOUT ROWID;

-- One row for each restore from a backup.
CREATE TABLE acp_restores (
    restored_at INTEGER NOT NULL
);
