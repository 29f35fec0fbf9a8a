-- The handle of a session that moved away from an offline node, with which that node reads the rest of its spool.
CREATE TABLE acp_abandoned_handles (
    session_key    TEXT COLLATE "C" NOT NULL,
    node           TEXT COLLATE "C" NOT NULL,
    runtime_handle TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (session_key, node)
);
