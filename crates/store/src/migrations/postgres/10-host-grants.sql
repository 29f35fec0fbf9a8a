CREATE TABLE acp_host_grants (
    project    TEXT COLLATE "C" NOT NULL,
    host       TEXT COLLATE "C" NOT NULL,
    granted_by TEXT COLLATE "C" NOT NULL,
    granted_at BIGINT NOT NULL,
    PRIMARY KEY (project, host)
);
