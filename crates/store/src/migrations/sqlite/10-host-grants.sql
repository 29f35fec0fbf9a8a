-- The hosts that an admin allowed for a project under `network = "allowlist"`.

CREATE TABLE acp_host_grants (
    project    TEXT NOT NULL,
    host       TEXT NOT NULL,
    granted_by TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    PRIMARY KEY (project, host)
) WITHOUT ROWID;
