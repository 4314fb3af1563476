package capture

import (
	"cmp"
	"context"
	"errors"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// A consumer that publishes a retry and then rejects leaves a letter at each try. The first is the death, so that a
// replay has all its tries, and those with the same id and body and a higher count are recorded beside it.

type tryKey struct {
	queue   Target
	content fingerprint
}

// firstTry is a dead message, with the count of tries in its letter.
type firstTry struct {
	id    message.ID
	tries int
}

// firstTries holds the deaths that a batch's letters may be later tries of.
type firstTries map[tryKey]firstTry

// tryID is empty for a letter with no id, which may be another message with the same body.
func tryID(d *format.Death) string {
	switch {
	case !d.AfterRejection || d.Queue == "":
		return ""
	case d.TrackerID.IsZero():
		return d.MessageID
	}
	return cmp.Or(d.MessageID, d.TrackerID.String())
}

func keyOfTry(vhost string, d *format.Death) tryKey {
	return tryKey{Target{vhost, d.Queue}, contentKey(&format.Death{MessageID: tryID(d), Stable: d.Stable})}
}

func loadFirstTries(ctx context.Context, l *ledger.Ledger, copying bool, letters []*letter) (firstTries, error) {
	var ids []string
	for i := range letters {
		if id := tryID(&letters[i].Death); id != "" && format.Tries(letters[i].content.Properties) > 0 {
			ids = append(ids, id)
		}
	}
	if ids == nil {
		return nil, nil
	}
	found, contents := firstTries{}, l.ContentReader()
	for item, err := range l.Scan(ctx, ledger.Filter{AnyIDs: ids}, ledger.OldestFirst) {
		if err != nil {
			return nil, err
		}
		for i := range item.Summary.Legs {
			leg := &item.Summary.Legs[i]
			// A copy is not held, so it cannot stand for a letter that is really taken.
			if leg.State != message.StateDead || leg.Source == "" || leg.Capture.Has(message.Copied) && !copying {
				continue
			}
			content, err := contents.Read(ctx, leg.Copy.Content)
			if errors.Is(err, ledger.ErrNotFound) {
				continue
			} else if err != nil {
				return nil, err
			}
			properties, _ := wire.ParseProperties(content.Properties)
			if death := format.Read(format.Letter{Properties: properties, Body: content.Body}); death.Queue == leg.Queue {
				found.note(item.ID, item.VHost, &death, content)
			}
		}
	}
	return found, nil
}

func (f firstTries) note(id message.ID, vhost string, d *format.Death, content message.Content) {
	if f == nil || tryID(d) == "" {
		return
	}
	key, tries := keyOfTry(vhost, d), format.Tries(content.Properties)
	if known, has := f[key]; !has || tries <= known.tries {
		f[key] = firstTry{id, tries}
	}
}

// of returns the dead message that a letter is a later try of, or the zero id.
func (f firstTries) of(l *letter) message.ID {
	if len(f) == 0 || tryID(&l.Death) == "" {
		return message.ID{}
	}
	if first := f[keyOfTry(l.vhost, &l.Death)]; first.tries < format.Tries(l.content.Properties) {
		return first.id
	}
	return message.ID{}
}
