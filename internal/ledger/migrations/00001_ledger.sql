-- Times are microseconds since 1970. ../doc.go explains how the tables fit together.

-- +goose Up
CREATE TABLE ledger (
    origin     BLOB    NOT NULL,
    next_seq   INTEGER NOT NULL,
    clock      INTEGER NOT NULL, -- the latest commit that has been folded
    started_at INTEGER NOT NULL,
    running    INTEGER NOT NULL,
    horizon    INTEGER NOT NULL, -- retention has removed no message first seen later
    backup_at  INTEGER NOT NULL  -- set in a backup that has not been opened yet
) STRICT;
INSERT INTO ledger VALUES (randomblob(5), 1, 0, 0, 0, 0, 0);

-- Batches that are durable and not yet folded.
CREATE TABLE journal (
    n            INTEGER PRIMARY KEY,
    at           INTEGER NOT NULL,
    next_seq     INTEGER NOT NULL,
    content_base INTEGER NOT NULL,
    entries      BLOB    NOT NULL
) STRICT;

-- Properties and bodies form one stream: compressed blocks, then a raw tail shorter than a block.
CREATE TABLE blocks (block INTEGER PRIMARY KEY, at INTEGER NOT NULL, data BLOB NOT NULL) STRICT;
CREATE TABLE tail (start INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
INSERT INTO tail VALUES (0, x'00'); -- Offset 0 means "not stored".
-- Retention drops the oldest blocks. Contents in them that are still wanted move here, under the same offset.
CREATE TABLE kept (start INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

-- Messages with their events, 128 to a row.
CREATE TABLE pages (page INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
CREATE TABLE spans (
    page     INTEGER PRIMARY KEY,
    first_at INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    low      INTEGER,          -- where its first content that is not in kept starts
    first    INTEGER NOT NULL, -- where its contents start and end
    last     INTEGER NOT NULL
) STRICT;
CREATE INDEX spans_by_content ON spans (low) WHERE low IS NOT NULL;

-- Where a message is kept when its id does not say.
CREATE TABLE aliases (id BLOB PRIMARY KEY, seq INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- Hashes of message ids, correlation ids and parents, each with its page.
CREATE TABLE keys (run INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

-- A facet counts the legs that are alike; its postings say which pages hold them.
CREATE TABLE facets (
    facet    INTEGER PRIMARY KEY,
    state    INTEGER NOT NULL,
    vhost    TEXT    NOT NULL,
    queue    TEXT    NOT NULL,
    exchange TEXT    NOT NULL,
    cause    TEXT    NOT NULL,
    duty     INTEGER NOT NULL,
    step     INTEGER NOT NULL,
    capture  INTEGER NOT NULL,
    held     INTEGER NOT NULL,
    lead     INTEGER NOT NULL,
    n        INTEGER NOT NULL DEFAULT 0,
    last_at  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (state, vhost, queue, exchange, cause, duty, step, capture, held, lead)
) STRICT;
CREATE INDEX facets_on_duty ON facets (duty) WHERE duty > 0;
CREATE INDEX facets_emptied ON facets (n) WHERE n = 0;

CREATE TABLE postings (
    facet    INTEGER NOT NULL,
    page     INTEGER NOT NULL,
    n        INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    due_at   INTEGER NOT NULL, -- the earliest re-send or end of grace, or 0
    PRIMARY KEY (facet, page)
) STRICT, WITHOUT ROWID;
CREATE INDEX postings_by_page ON postings (page);
CREATE INDEX postings_due ON postings (due_at) WHERE due_at > 0;

-- +goose StatementBegin
CREATE TRIGGER posting_added AFTER INSERT ON postings BEGIN
    UPDATE facets SET n = n + new.n, last_at = max(last_at, new.last_at) WHERE facet = new.facet;
END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER posting_removed AFTER DELETE ON postings BEGIN
    UPDATE facets SET n = n - old.n WHERE facet = old.facet;
END;
-- +goose StatementEnd

-- Counters by route for one stretch of time. The key is the resolution in its top bits, then the second.
CREATE TABLE rollups (bucket INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

CREATE TABLE gaps (
    gap     INTEGER PRIMARY KEY,
    from_at INTEGER NOT NULL,
    to_at   INTEGER NOT NULL,
    reason  TEXT    NOT NULL,
    dropped INTEGER NOT NULL
) STRICT;

CREATE TABLE notices (
    notice INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    vhost  TEXT    NOT NULL,
    actor  TEXT    NOT NULL,
    text   TEXT    NOT NULL
) STRICT;

-- What operators did, and to which messages. Append-only.
CREATE TABLE actions (
    action INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    verb   TEXT    NOT NULL,
    actor  TEXT    NOT NULL,
    source TEXT    NOT NULL,
    reason TEXT    NOT NULL,
    detail TEXT    NOT NULL
) STRICT;
CREATE INDEX actions_by_verb ON actions (verb);

CREATE TABLE touches (
    touch  INTEGER PRIMARY KEY,
    action INTEGER NOT NULL,
    page   INTEGER NOT NULL,
    data   BLOB    NOT NULL
) STRICT;
CREATE INDEX touches_by_action ON touches (action, page);

-- +goose StatementBegin
CREATE TRIGGER actions_never_change BEFORE UPDATE ON actions BEGIN SELECT raise(ABORT, 'audit records are append-only'); END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER actions_never_go BEFORE DELETE ON actions BEGIN SELECT raise(ABORT, 'audit records are append-only'); END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER touches_never_change BEFORE UPDATE ON touches BEGIN SELECT raise(ABORT, 'audit records are append-only'); END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER touches_never_go BEFORE DELETE ON touches BEGIN SELECT raise(ABORT, 'audit records are append-only'); END;
-- +goose StatementEnd

-- The progress of an action that works through a set of legs.
CREATE TABLE jobs (
    action   INTEGER PRIMARY KEY,
    state    TEXT    NOT NULL,
    why      TEXT    NOT NULL,
    total    INTEGER NOT NULL,
    started  INTEGER NOT NULL,
    skipped  INTEGER NOT NULL,
    moved_at INTEGER NOT NULL,
    terms    TEXT    NOT NULL, -- JSON
    stage    TEXT    NOT NULL, -- JSON
    key      TEXT    UNIQUE,
    digest   TEXT    NOT NULL
) STRICT;
CREATE INDEX jobs_by_state ON jobs (state);

-- Outcome 0 counts the replays that were sent twice.
CREATE TABLE job_outcomes (
    action  INTEGER NOT NULL,
    outcome INTEGER NOT NULL,
    n       INTEGER NOT NULL,
    PRIMARY KEY (action, outcome)
) STRICT, WITHOUT ROWID;

-- The groups that a job drew from.
CREATE TABLE job_groups (
    vhost  TEXT    NOT NULL,
    queue  TEXT    NOT NULL,
    cause  TEXT    NOT NULL,
    action INTEGER NOT NULL,
    PRIMARY KEY (vhost, queue, cause, action)
) STRICT, WITHOUT ROWID;

-- The legs that a job has still to reach.
CREATE TABLE selections (
    action INTEGER NOT NULL,
    page   INTEGER NOT NULL,
    data   BLOB    NOT NULL,
    UNIQUE (action, page)
) STRICT;
CREATE INDEX selections_by_page ON selections (page);
