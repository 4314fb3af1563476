package payload

import "github.com/tracker/tracker/internal/wire"

// IsCompressed reports, from raw properties and at little cost, whether Open would try to decompress a body.
func IsCompressed(properties, body []byte) bool {
	return compressionOf(wire.ContentEncoding(properties), body) != ""
}
