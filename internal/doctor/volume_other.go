//go:build !linux

package doctor

func volumeOf(string) (v volume, known bool) { return v, false }
