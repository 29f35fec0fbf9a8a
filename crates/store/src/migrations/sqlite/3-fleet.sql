-- State of a fleet. A standalone gateway leaves these columns and tables empty.

-- The node that has the session's keeper and files.
ALTER TABLE acp_sessions ADD COLUMN home_node TEXT;
-- The node that runs the session's actor: the home node, or a proxy node while that is offline.
ALTER TABLE acp_sessions ADD COLUMN node TEXT;
-- Incremented with each change of node or actor. A write with an earlier epoch is rejected.
ALTER TABLE acp_sessions ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;

CREATE TABLE acp_nodes (
    node        TEXT NOT NULL PRIMARY KEY,
    -- Distinguishes the node's state directory from that of another gateway with the same name.
    folder_id   TEXT NOT NULL,
    -- Incremented whenever a term begins or ends.
    epoch       INTEGER NOT NULL,
    present     INTEGER NOT NULL,
    -- By the database's clock.
    lease_until INTEGER NOT NULL,
    draining    INTEGER NOT NULL DEFAULT 0,
    card_json   TEXT NOT NULL
);

-- Roles, each held by one node at a time: serving an account, or running the schedules.
CREATE TABLE acp_duties (
    duty TEXT NOT NULL PRIMARY KEY,
    node TEXT NOT NULL REFERENCES acp_nodes
);

-- RPC requests and responses for a node. Each is consumed once, and the caller retries a lost one.
CREATE TABLE acp_node_mail (
    node      TEXT NOT NULL,
    epoch     INTEGER NOT NULL,
    body_json TEXT NOT NULL
);
CREATE INDEX acp_node_mail_by_node ON acp_node_mail (node, epoch);
