package ledger

import "slices"

// chunkSize is enough blocks to share out their compression.
const chunkSize = 16 * blockSize

// chunks gathers bytes in pieces, so that growing to many megabytes copies none of them again.
type chunks struct {
	pieces [][]byte
	size   int
}

func (c *chunks) append(data []byte) {
	for len(data) > 0 {
		last := c.size / chunkSize
		if last == 0 && c.pieces == nil {
			c.pieces = [][]byte{nil} // Most batches are small, so the first piece grows as needed.
		} else if last == len(c.pieces) {
			c.pieces = append(c.pieces, make([]byte, 0, chunkSize))
		}
		n := min(len(data), chunkSize-len(c.pieces[last]))
		c.pieces[last], c.size, data = append(c.pieces[last], data[:n]...), c.size+n, data[n:]
	}
}

func (c *chunks) used() [][]byte { return c.pieces[:(c.size+chunkSize-1)/chunkSize] }

// reset keeps the pieces' memory, up to what a batch ordinarily needs.
func (c *chunks) reset() {
	for i := range c.used() {
		c.pieces[i] = c.pieces[i][:0]
	}
	c.size = 0
	if kept := maxBuffered / chunkSize; len(c.pieces) > kept {
		c.pieces = slices.Clone(c.pieces[:kept])
	}
}
