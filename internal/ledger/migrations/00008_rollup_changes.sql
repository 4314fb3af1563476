-- +goose Up
-- Counts that have yet to be added to the rollups. Readers add them as they read.
CREATE TABLE rollup_changes (second INTEGER NOT NULL, data BLOB NOT NULL) STRICT;

-- A rollup with its routes added together, apart from deaths. Where there is none, the rollup itself is read.
CREATE TABLE rollup_digests (bucket INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
