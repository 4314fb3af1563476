-- +goose Up

-- Each queue that has been captured: what was asked for, and how far it got.
CREATE TABLE captures (
    vhost      TEXT    NOT NULL,
    queue      TEXT    NOT NULL,
    first      INTEGER NOT NULL,
    copy       INTEGER NOT NULL,
    force      INTEGER NOT NULL,
    requested  INTEGER NOT NULL,
    stopped_by TEXT    NOT NULL,
    taken      INTEGER NOT NULL,
    strikes    INTEGER NOT NULL,
    fault      TEXT    NOT NULL,
    copied     INTEGER NOT NULL,
    suspects   INTEGER NOT NULL,
    PRIMARY KEY (vhost, queue)
) STRICT;

-- For each recent commit, the marks by which its messages are recognised if their ack is lost.
CREATE TABLE capture_marks (
    vhost TEXT    NOT NULL,
    queue TEXT    NOT NULL,
    at    INTEGER NOT NULL,
    marks BLOB    NOT NULL,
    PRIMARY KEY (vhost, queue, at)
) STRICT;
