CREATE INDEX acp_sessions_by_expiry ON acp_sessions (expires_at) WHERE dormant = 1 AND closed_at IS NULL;
CREATE INDEX acp_sessions_by_activity ON acp_sessions (active_at) WHERE dormant = 1 AND closed_at IS NULL;
CREATE INDEX acp_sessions_by_state ON acp_sessions (state) WHERE dormant = 1 AND closed_at IS NULL;
CREATE INDEX acp_sessions_closed ON acp_sessions (closed_at) WHERE closed_at IS NOT NULL;
CREATE INDEX acp_sessions_deleted ON acp_sessions (session_key) WHERE erase = 1;
CREATE INDEX acp_bindings_by_age ON acp_bindings (bound_at);
CREATE INDEX acp_idempotency_by_age ON acp_idempotency (created_at);
CREATE INDEX acp_outbox_by_session ON acp_outbox (session_key) WHERE session_key IS NOT NULL;
DROP INDEX acp_outbox_parked;
CREATE INDEX acp_outbox_parked ON acp_outbox (session_key, state) WHERE state = 'parked';

CREATE INDEX acp_sessions_open_keys ON acp_sessions (session_key, closed_at) WHERE closed_at IS NULL;
-- Unlike on SQLite, without `cwd`: an index entry is limited to 2,704 bytes, and a path can be longer.
CREATE INDEX acp_sessions_alike ON acp_sessions (agent, account_id, home_node, session_key, closed_at)
    WHERE closed_at IS NULL;
CREATE INDEX acp_bindings_by_account ON acp_bindings (account_id, session_key);
