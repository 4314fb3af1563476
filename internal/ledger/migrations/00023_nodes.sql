-- +goose Up
-- The nodes that have shared this ledger, each with the origin of the ids that it issued.
CREATE TABLE origins (
    sum    INTEGER AS (tracker_checksum(node, origin)) STORED,
    intact INTEGER AS (sum IS tracker_checksum(node, origin)),
    node   INTEGER PRIMARY KEY,
    origin BLOB    NOT NULL
) STRICT;
