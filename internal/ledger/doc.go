// Package ledger keeps every message, event and operator action, in one SQLite file or in PostgreSQL.
//
// # Writing
//
// A row and a commit for each event would allow about a thousand messages a second. So entries are appended in memory,
// and one writer makes them durable in group commits to a journal. Some milliseconds later it folds the journal into
// pages of messages, with their counters and indexes, and deletes what it folded, all in one transaction. A crash
// therefore leaves only journal rows to fold, which the next Open does in the usual way.
//
// The fold takes entries in any order, and twice. An event that comes before its message waits ten minutes for it.
// Claims, such as a replay, run in the writer against folded state, so two cannot take the same leg. Each transaction has
// a version, which only rises. A leg remembers the version in which it entered its state, and that is what freezes a preview.
//
// In PostgreSQL each node appends to the journal in commits of its own, and the leader folds it. Any node may make a claim:
// a lock on one row admits one such writer at a time. Each node numbers its own ids, so issuing one never waits for the
// database, and a list can be out of order by a quarter of a second.
//
// # Reading
//
// Readers use their own connections and short statements, so they never hold up the writer. A failed message is copied
// apart with its content, so that a list or a preview of failures reads nothing else.
//
// # Storage
//
// The files in migrations say what each table holds. Rollups are kept by the second for 2 hours, by 10 seconds for 2 days,
// by 5 minutes for 35 days, and by the hour for good.
//
// A large row starts with a byte that names its codec, and ends with a CRC-32C of its key and data. In SQLite a small row
// has its checksum in generated columns that call a function of this package, so the sqlite3 shell cannot change or fully
// check those tables. In PostgreSQL small rows rely on the server's data checksums.
package ledger
