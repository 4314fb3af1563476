-- +goose Up
-- What one run hands to the next: the count of commits, the restores, and the jumps of the clock.
-- Each is a list of numbers with a checksum.
CREATE TABLE continuity (name TEXT PRIMARY KEY, data BLOB NOT NULL) STRICT, WITHOUT ROWID;
