-- The handle of a session that moved away from an offline node, with which that node reads the rest of its spool.
CREATE TABLE acp_abandoned_handles (
    session_key    TEXT NOT NULL,
    node           TEXT NOT NULL,
    runtime_handle TEXT NOT NULL,
    PRIMARY KEY (session_key, node)
);
