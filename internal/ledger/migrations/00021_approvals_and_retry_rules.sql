-- +goose Up
-- A job that had to wait for a second person. The rest of its request is in the job's terms.
CREATE TABLE approvals (
    sum        INTEGER AS (tracker_checksum(job, approver, note, news, told, properties, body)) STORED,
    intact     INTEGER AS (sum IS tracker_checksum(job, approver, note, news, told, properties, body)),
    job        INTEGER PRIMARY KEY,
    approver   TEXT    NOT NULL,
    note       TEXT    NOT NULL, -- the approver's reason
    news       INTEGER NOT NULL, -- 1 for the request, and 2 once it has been overridden
    told       INTEGER NOT NULL, -- how much of that has been notified
    properties BLOB,             -- an edit, until the request is decided
    body       BLOB
) STRICT;
CREATE INDEX approvals_untold ON approvals (job) WHERE told < news;

-- The legs that people have replayed or killed in the last hour, by the approval setting that they count towards.
CREATE TABLE approval_counts (
    sum     INTEGER AS (tracker_checksum(job, setting, at, actor, n)) STORED,
    intact  INTEGER AS (sum IS tracker_checksum(job, setting, at, actor, n)),
    job     INTEGER NOT NULL,
    setting TEXT    NOT NULL,
    at      INTEGER NOT NULL,
    actor   TEXT    NOT NULL,
    n       INTEGER NOT NULL,
    PRIMARY KEY (job, setting)
) STRICT;

CREATE TABLE retry_rules (
    sum    INTEGER AS (tracker_checksum(name, since, reach, paused_by, paused_at, why)) STORED,
    intact INTEGER AS (sum IS tracker_checksum(name, since, reach, paused_by, paused_at, why)),
    name      TEXT    PRIMARY KEY,
    since     INTEGER NOT NULL, -- 0 while it is not configured
    reach     TEXT    NOT NULL, -- JSON
    paused_by TEXT    NOT NULL,
    paused_at INTEGER NOT NULL,
    why       TEXT    NOT NULL
) STRICT;
