-- Keys that are read from contents, such as a trace id or an order number, join the others in the table keys.

-- +goose Up
-- From from_page on, each message has been indexed under the rule, or is in key_backlog.
CREATE TABLE key_rules (
    sum       INTEGER AS (tracker_checksum(rule, traced, from_page)) STORED,
    intact    INTEGER AS (sum IS tracker_checksum(rule, traced, from_page)),
    rule      TEXT    PRIMARY KEY,
    traced    INTEGER NOT NULL,
    from_page INTEGER NOT NULL
) STRICT;

-- The positions of messages with contents that have yet to be indexed, each as its distance from the one before.
CREATE TABLE key_backlog (
    sum    INTEGER AS (tracker_checksum(n, data)) STORED,
    intact INTEGER AS (sum IS tracker_checksum(n, data)),
    n      INTEGER PRIMARY KEY,
    data   BLOB    NOT NULL
) STRICT;
