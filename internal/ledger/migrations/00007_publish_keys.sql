-- +goose Up
-- The publishes that came with an idempotency key. Times are microseconds since 1970.
CREATE TABLE publish_keys (
    mark       BLOB PRIMARY KEY, -- of the caller and their key
    request    BLOB NOT NULL,    -- a mark of the messages
    ids        BLOB NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX publish_keys_by_expiry ON publish_keys (expires_at);
