-- +goose Up
-- One note for each group, for the next shift. Earlier wordings stay in the audit records.
CREATE TABLE group_notes (
    vhost TEXT    NOT NULL,
    queue TEXT    NOT NULL,
    cause TEXT    NOT NULL,
    text  TEXT    NOT NULL,
    actor TEXT    NOT NULL,
    at    INTEGER NOT NULL,
    PRIMARY KEY (vhost, queue, cause)
) STRICT, WITHOUT ROWID;
