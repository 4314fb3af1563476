-- Pages and blocks stay as they are: each is a zstd frame, which names its codec and has a checksum.
-- Migration 10 adds the other checksums, and the server then copies the failures apart, a few pages at a time.

-- +goose Up
ALTER TABLE memos RENAME TO snapshots;

DROP TRIGGER touches_never_change;
DROP TRIGGER touches_never_go;
DROP INDEX touches_by_action;
ALTER TABLE touches RENAME TO audited_legs;
ALTER TABLE audited_legs RENAME COLUMN touch TO n;
CREATE INDEX audited_legs_by_action ON audited_legs (action, page);
-- +goose StatementBegin
CREATE TRIGGER audited_legs_never_change BEFORE UPDATE ON audited_legs BEGIN SELECT raise(ABORT, 'audit records are append-only'); END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER audited_legs_never_go BEFORE DELETE ON audited_legs BEGIN SELECT raise(ABORT, 'audit records are append-only'); END;
-- +goose StatementEnd

DROP INDEX facets_on_duty;
ALTER TABLE facets RENAME COLUMN duty TO send_state;
CREATE INDEX facets_sending ON facets (send_state) WHERE send_state > 0;

ALTER TABLE ledger ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
-- The rules under which the failures have been indexed, up to the page before indexed_below. That is -1 once all are.
ALTER TABLE ledger ADD COLUMN indexed_with INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ledger ADD COLUMN indexed_below INTEGER NOT NULL DEFAULT 0;
UPDATE ledger SET version = clock;

-- A second copy of the messages in each posting of a dead, rejected or killed facet. The key is the facet, then the page.
CREATE TABLE failures (posting INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
-- Their properties and bodies. The key is the page, then a counter.
CREATE TABLE failure_blocks (block INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

-- Events that came before their message.
CREATE TABLE early_events (n INTEGER PRIMARY KEY, at INTEGER NOT NULL, data BLOB NOT NULL) STRICT;

-- Errors that were reported before their message was seen.
CREATE TABLE waiting_reports (report INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL) STRICT;

-- What has been found damaged.
CREATE TABLE damage (
    part     TEXT    NOT NULL,
    place    INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    detail   TEXT    NOT NULL,
    accepted INTEGER NOT NULL,
    data     BLOB    NOT NULL, -- the bytes that were set aside, if any
    UNIQUE (part, place)
) STRICT;

-- Empty, except while an erasure overwrites the file's free pages.
CREATE TABLE filler (data BLOB NOT NULL) STRICT;
