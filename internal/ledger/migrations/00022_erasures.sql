-- +goose Up
-- The erasures that have work left. A row goes when its erasure ends, and is overwritten.
CREATE TABLE erasures (
    sum       INTEGER AS (tracker_checksum(action, sought, unindexed)) STORED,
    intact    INTEGER AS (sum IS tracker_checksum(action, sought, unindexed)),
    action    INTEGER PRIMARY KEY,
    sought    TEXT    NOT NULL, -- JSON: the values that it looks for
    unindexed INTEGER NOT NULL  -- 1 while its pages are missing from the table keys
) STRICT;

-- The causes of the messages that they have erased so far.
CREATE TABLE erased_causes (
    sum    INTEGER AS (tracker_checksum(action, cause)) STORED,
    intact INTEGER AS (sum IS tracker_checksum(action, cause)),
    action INTEGER NOT NULL,
    cause  TEXT    NOT NULL,
    PRIMARY KEY (action, cause)
) STRICT;

-- An erasure may blank what an audit record quotes. Who did what, and when, never changes.
DROP TRIGGER actions_never_change;
-- +goose StatementBegin
CREATE TRIGGER actions_never_change BEFORE UPDATE ON actions
WHEN NOT EXISTS (SELECT 1 FROM erasures)
    OR (new.action, new.at, new.verb, new.actor, new.source) != (old.action, old.at, old.verb, old.actor, old.source)
BEGIN SELECT raise(ABORT, 'audit records are append-only'); END;
-- +goose StatementEnd
DROP TRIGGER audited_legs_never_change;
-- +goose StatementBegin
CREATE TRIGGER audited_legs_never_change BEFORE UPDATE ON audited_legs
WHEN NOT EXISTS (SELECT 1 FROM erasures) OR (new.n, new.action, new.page) != (old.n, old.action, old.page)
BEGIN SELECT raise(ABORT, 'audit records are append-only'); END;
-- +goose StatementEnd
