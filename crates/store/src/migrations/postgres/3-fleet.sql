ALTER TABLE acp_sessions ADD COLUMN home_node TEXT COLLATE "C";
ALTER TABLE acp_sessions ADD COLUMN node TEXT COLLATE "C";
ALTER TABLE acp_sessions ADD COLUMN epoch BIGINT NOT NULL DEFAULT 0;

CREATE TABLE acp_nodes (
    node        TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    folder_id   TEXT COLLATE "C" NOT NULL,
    epoch       BIGINT NOT NULL,
    present     BIGINT NOT NULL,
    lease_until BIGINT NOT NULL,
    draining    BIGINT NOT NULL DEFAULT 0,
    card_json   TEXT COLLATE "C" NOT NULL
);

CREATE TABLE acp_duties (
    duty TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    node TEXT COLLATE "C" NOT NULL REFERENCES acp_nodes
);

CREATE TABLE acp_node_mail (
    node      TEXT COLLATE "C" NOT NULL,
    epoch     BIGINT NOT NULL,
    body_json TEXT COLLATE "C" NOT NULL
);
CREATE INDEX acp_node_mail_by_node ON acp_node_mail (node, epoch);
