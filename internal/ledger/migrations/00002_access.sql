-- +goose Up
-- API tokens, browser sessions and sign-in links. Only a secret's SHA-256 is kept.
CREATE TABLE credentials (
    credential INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, because people revoke by it
    hash       BLOB    NOT NULL UNIQUE,
    kind       TEXT    NOT NULL,
    name       TEXT    NOT NULL,
    role       TEXT    NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL, -- 0 for never
    parent     INTEGER NOT NULL  -- the credential that a session was started with, or 0
) STRICT;
