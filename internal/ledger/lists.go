package ledger

import (
	"database/sql/driver"
	"encoding/json"
)

// numbers and texts are arguments for `IN (SELECT value FROM json_each(?))`.
type (
	numbers []int64
	texts   []string
)

func numberList[T ~uint8 | ~uint32 | ~int64](values []T) numbers {
	list := make(numbers, len(values))
	for i, value := range values {
		list[i] = int64(value)
	}
	return list
}

// Value implements driver.Valuer.
func (n numbers) Value() (driver.Value, error) {
	list, err := json.Marshal(n.Elements())
	return string(list), err
}

// Elements implements postgres.List.
func (n numbers) Elements() driver.Value { return append([]int64{}, n...) }

// Value implements driver.Valuer.
func (t texts) Value() (driver.Value, error) {
	list, err := json.Marshal(append([]string{}, t...))
	return string(list), err
}

// Elements implements postgres.List.
func (t texts) Elements() driver.Value {
	list := make([][]byte, len(t))
	for i, text := range t {
		list[i] = append([]byte{}, text...)
	}
	return list
}
