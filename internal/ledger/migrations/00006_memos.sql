-- +goose Up
-- What a part of Tracker keeps in memory and wants back after a restart.
CREATE TABLE memos (
    name TEXT PRIMARY KEY,
    data BLOB NOT NULL -- JSON, compressed
) STRICT;
