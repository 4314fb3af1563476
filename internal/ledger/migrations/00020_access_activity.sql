-- +goose Up
-- When each user and token was last used, to within a minute.
CREATE TABLE credential_uses (
    sum        INTEGER AS (tracker_checksum(credential, at)) STORED,
    intact     INTEGER AS (sum IS tracker_checksum(credential, at)),
    credential INTEGER PRIMARY KEY,
    at         INTEGER NOT NULL
) STRICT;

-- The wrong passwords that each running server has counted. A counter is a hash of who tried.
CREATE TABLE wrong_passwords (
    sum        INTEGER AS (tracker_checksum(counter, server, tries, expires_at)) STORED,
    intact     INTEGER AS (sum IS tracker_checksum(counter, server, tries, expires_at)),
    counter    BLOB    NOT NULL,
    server     TEXT    NOT NULL,
    tries      INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (counter, server)
) STRICT;
