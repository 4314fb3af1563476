package message

import "github.com/cespare/xxhash/v2"

// BodySum is a hash of a body, the same on every node. A client that Tracker does not see can copy an id, with the
// other headers, onto a message of its own, and only the body tells the two apart. Zero means none.
type BodySum uint64

// BodyCheck is the part of a BodySum that is stored with a message. Zero means none.
type BodyCheck uint32

// SumOf hashes a whole body.
func SumOf(body []byte) BodySum { return BodySum(xxhash.Sum64(body)) }

// Check shortens the sum.
func (s BodySum) Check() BodyCheck { return BodyCheck(s) }
