package query

import "github.com/tracker/tracker/internal/ledger"

// Erasure is an erasure's terms and its receipt.
type Erasure = ledger.Erasure

// VerbErase is the verb of an erasure.
const VerbErase = ledger.VerbErase

// WhyLeft says why an erasure leaves a message.
type WhyLeft = ledger.WhyLeft

// LeftHeld is for a message that the ledger may have the only copy of, and LeftLonger for one that is somebody else's.
const (
	LeftHeld   = ledger.LeftHeld
	LeftLonger = ledger.LeftLonger
)

// NotReached says, in sentences, what an erasure leaves or cannot reach. A preview's and a receipt's are the same until it has finished.
func NotReached(e *Erasure, cancelled bool) []string {
	var texts []string
	say := func(applies bool, text string) {
		if applies {
			texts = append(texts, text)
		}
	}
	say(true, "Backups and exports made earlier keep their copies, and so do notifications that have been sent.")
	say(true, "The broker and your services keep theirs. A copy that is still in a queue is recorded again if Tracker captures it.")
	say(e.Searched, "Each message keeps its timeline, and the ids and routing keys that do not have what was searched for.")
	say(!e.Searched, "Each message keeps its ids, routing keys and timeline. To blank a value there, and in audit records, erase by that value.")
	say(true, "The names of queues, exchanges and clients stay, and so does a routing key that is the name of its message's queue.")
	say(e.Searched, "A message that retention has removed is not searched. Its bytes stay until the block that they share with later messages goes too.")
	say(true, "The one-way digests of idempotency keys stay until they expire.")
	say(e.Searched && e.Everywhere, "Outside the messages, a plain word is blanked only where the rest of the search is too. To blank a name everywhere, erase by it alone.")
	say(e.Searched && !e.Everywhere, "Audit records, notes, waiting error reports and edits that quote the value need an admin of all of Tracker.")
	say(e.Searched && e.Everywhere && cancelled, "It was cancelled, so audit records, notes, waiting error reports and edits may still quote the value.")
	say(e.InDatabase, "PostgreSQL keeps old bytes in its log, archives and standbys, and in vacuumed space until it uses that again.")
	say(e.FreeSpaceLeft, "Only the 16 MiB of the file that were freed last have been overwritten. An erasure by a value, or of several messages, overwrites all free space.")
	say(e.LogLeft, "A long read, such as a backup, was under way. The old bytes leave the file when it ends.")
	say(e.DamageLeft, "Damaged rows that were set aside cannot be searched. `tracker verify --accept` drops them.")
	return texts
}
