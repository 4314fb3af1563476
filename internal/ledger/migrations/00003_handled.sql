-- +goose Up
-- What idempotent consumers have handled. Times are microseconds since 1970.
CREATE TABLE handled (
    mark       BLOB PRIMARY KEY,
    at         INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX handled_by_expiry ON handled (expires_at);
