package alert

// Among several nodes only the leader judges and notifies.

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/ledger"
)

// takeOver reads what the last leader saved, once in each term. It reports false if ctx ends first.
func (s *Service) takeOver(ctx context.Context) bool {
	s.takingOver.Lock()
	defer s.takingOver.Unlock()
	for {
		s.mu.Lock()
		loaded := s.term >= ledger.Term(ctx)
		s.mu.Unlock()
		if loaded || s.load(ctx) == nil {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(firstRetry):
		}
	}
}
