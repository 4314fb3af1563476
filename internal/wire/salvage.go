package wire

// SalvageTable returns the fields that can still be read from a table that ParseTable refuses.
func SalvageTable(b []byte) Table {
	var t Table
	for c := (cursor[[]byte]{rest: b}); len(c.rest) > 0; {
		key := c.short()
		kind, value := c.value()
		if c.failed {
			break
		}
		if checkValue(kind, value, 1) == nil {
			t = append(t, Field{string(key), newValue(kind, string(value))})
		}
	}
	return t
}
