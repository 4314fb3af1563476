package main

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/timetext"
)

// size is a number of bytes above zero, such as 500MB or 10GiB, or "unlimited". Zero means that none was given.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	if isUnlimited(text) {
		*s = config.Unlimited
		return nil
	}
	// The library drops commas, which would read 1,5GB as 15GB.
	bytes, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil || bytes == 0 || bytes > math.MaxInt64 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%.60q is not a size, such as 500MB or 1.5GiB, or unlimited", text)
	}
	*s = size(bytes)
	return nil
}

// span is a time above zero, such as 90s or 7d, or "unlimited". Zero means that none was given.
type span time.Duration

func (s *span) UnmarshalText(text []byte) error {
	if isUnlimited(text) {
		*s = config.Unlimited
		return nil
	}
	duration, err := timetext.ParseDuration(string(text))
	if err != nil || duration == 0 {
		return fmt.Errorf("%.60q is not a length of time above zero, such as 2h or 7d, or unlimited", text)
	}
	*s = span(duration)
	return nil
}

// decodeDuration takes the place of kong's own reader, for every flag that is a time.Duration.
func decodeDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("duration")
	if err != nil {
		return err
	}
	duration, err := timetext.ParseDuration(token.String())
	target.SetInt(int64(duration))
	return err
}

func isUnlimited(text []byte) bool {
	return strings.EqualFold(strings.TrimSpace(string(text)), "unlimited")
}
