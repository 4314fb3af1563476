-- +goose Up
-- What one run hands to the next: the count of commits, the latest restore, the jumps of the clock
-- and the rules that gather causes. Each has a checksum.
CREATE TABLE continuity (name TEXT PRIMARY KEY, data BLOB NOT NULL) STRICT, WITHOUT ROWID;
