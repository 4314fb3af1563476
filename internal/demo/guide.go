package demo

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/tracker/tracker"
)

const welcome = `
A small shop is selling, and parts of it are broken:

  billing    the wallet gateway is down, and one currency has no exchange rate
  shipping   panics on orders without an address
  refunds    nothing is bound to their routing key, so the broker returns them
  loyalty    its exchange does not exist
  emails     a plain AMQP client on the wire tap rejects some, which are captured
  payouts    the bank times out; each is retried through a delay queue, then given up
  courier    has no slot for some parcels; search for order:1234 to follow one there

Other trouble mends itself: a full invoice queue nacks, and re-sends get through;
a database deadlock passes on a retry; a double click is skipped as a duplicate.

Open the dashboard (the link signs one browser in):

  %s

For another link:

  %s sign-in NAME --data %q --url %s

Or use the API and the command line:

  export TRACKER_URL=%s TRACKER_TOKEN=%s

Press Enter to cure the shop%s.
A replay before that dies again, and one after it succeeds. Ctrl-C stops the demo.`

func (s *shop) welcome(ctx context.Context, address string, cureAfter time.Duration) error {
	link, err := s.tracker.SignInLink(ctx, address, "demo", tracker.RoleAdmin)
	if err != nil {
		return err
	}
	token, err := s.tracker.CreateToken(ctx, "demo-token", tracker.RoleAdmin)
	if err != nil {
		return err
	}
	var byItself string
	if cureAfter > 0 {
		byItself = fmt.Sprintf(", or wait %g seconds and it cures itself", cureAfter.Seconds())
	}
	s.say(fmt.Sprintf(welcome, link, os.Args[0], s.data, address, address, token, byItself))
	return nil
}

// obey cures the shop, or breaks it again, each time that Enter is pressed.
func (s *shop) obey(ctx context.Context, entered <-chan struct{}, cureAfter time.Duration) {
	var due <-chan time.Time
	if cureAfter > 0 {
		due = time.After(cureAfter)
	}
	for {
		select {
		case <-entered:
		case <-due:
		case <-ctx.Done():
			return
		}
		due = nil
		steps, news := s.cure, "The shop is cured, so replays now succeed. Press Enter to break it again."
		if s.cured.Load() {
			steps, news = s.damage, "The shop is broken again. Press Enter to cure it."
		}
		if err := s.change(ctx, steps); err == nil {
			s.cured.Store(!s.cured.Load())
			s.say(news)
		} else if ctx.Err() == nil {
			s.say(fmt.Sprintf("That did not work, so press Enter to try again: %v", err))
		}
	}
}

func (s *shop) say(text string) {
	_, _ = fmt.Fprintln(s.out, text) // The demo runs, and cleans up, without a reader too.
}
