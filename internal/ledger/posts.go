package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// Nodes talk only through the database. What one has in memory and the others must show, it posts. A post takes no lock
// that a writer needs, and waits for no disk. In a folder there is nobody to tell, and none of this does anything.

const (
	readPostsEvery = 250 * time.Millisecond
	// A post is renewed, changed or not, and is no evidence once it is postLife old.
	renewPostEvery = 2 * time.Second
	postLife       = 10 * time.Second
	// A post is abandoned when its node is not likely to come back. It is read for a little longer, and kept for a day in case it is taken.
	abandonedAfter = 10 * time.Minute
	postsReadFor   = abandonedAfter + time.Minute
	postsKeptFor   = 25 * time.Hour
)

// board has the other nodes' posts as they were last read.
type board struct {
	readingPosts sync.Mutex
	posts        atomic.Pointer[[]storedPost]
	// asked is woken while a question waits for the leader.
	asked broadcast
}

type storedPost struct {
	name string
	// origin is that of the node's process, or empty for the leader's post.
	origin      string
	node        message.Node
	at, edition message.Instant
	data        []byte
}

// Post is a named value of each node's, or of the leader's, that the others can read. It is safe for concurrent use.
type Post[T any] struct {
	ledger *Ledger
	name   string

	mu      sync.Mutex
	decoded map[string]decodedPost[T]
	// flush is set while the post is being kept.
	flush atomic.Pointer[func()]
}

type decodedPost[T any] struct {
	edition message.Instant
	value   *T
}

// Posted is what another node has posted.
type Posted[T any] struct {
	// Value must not be changed. It is the same pointer until the node posts another.
	Value *T
	Age   time.Duration
	// Current means that it is fresh, and that its node is running and, if it is the leader's, leads. Only then is Node set.
	Current bool
	Node    NodeStatus
}

// NewPost returns the post of a name. Its values are kept as JSON.
func NewPost[T any](l *Ledger, name string) *Post[T] { return &Post[T]{ledger: l, name: name} }

// Keep posts this node's value at intervals, and once more when ctx ends. The same pointer must mean the same value.
func (p *Post[T]) Keep(ctx context.Context, every time.Duration, current func() *T) {
	if s := p.ledger.shared; s != nil {
		p.keep(ctx, string(s.ids.origin[:]), every, current)
	}
}

// KeepAsLeader is Keep for the one value that each leader takes over from the last.
func (p *Post[T]) KeepAsLeader(ctx context.Context, every time.Duration, current func() *T) {
	if p.ledger.shared != nil {
		p.keep(ctx, "", every, current)
	}
}

// Flush posts the value now, if it is being kept.
func (p *Post[T]) Flush() {
	if flush := p.flush.Load(); flush != nil {
		(*flush)()
	}
}

func (p *Post[T]) keep(ctx context.Context, origin string, every time.Duration, current func() *T) {
	var mu sync.Mutex
	var value *T
	var data, posted []byte
	var postedAt time.Time
	post := func() (encoding time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		began := time.Now()
		if latest := current(); latest != value {
			var err error
			if data, err = json.Marshal(latest); err != nil {
				p.ledger.log.Error("cannot tell the other nodes", "of", p.name, "error", err)
			}
			value = latest
		}
		encoding = time.Since(began)
		if same := bytes.Equal(data, posted); data != nil && (!same || time.Since(postedAt) >= renewPostEvery) {
			if posted, postedAt = nil, began; p.ledger.post(ctx, p.name, origin, data, same) {
				posted = data
			}
		}
		return encoding
	}
	p.flush.Store(new(func() { post() }))
	defer p.flush.Store(nil)
	for ctx.Err() == nil {
		pause(ctx, min(max(every, 20*post()), renewPostEvery)) // A large value gets a small share of the time.
	}
	post()
}

// post reports whether it succeeded. A database that is away is reported by the writers.
func (l *Ledger) post(ctx context.Context, name, origin string, data []byte, same bool) (done bool) {
	if !l.IsMember() {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), controlLimit)
	defer cancel()
	const mayPost = "(length(?2) > 0 OR EXISTS (SELECT FROM lease WHERE node = ?3))"
	statement := "UPDATE posts SET at = ?4 WHERE name = ?1 AND origin = ?2 AND node = ?3 AND " + mayPost + " RETURNING true"
	args := []any{name, origin, l.Node(), l.Now()}
	if !same {
		statement = "INSERT INTO posts SELECT ?1, ?2, ?3, ?4, ?4, ?5 WHERE " + mayPost +
			" ON CONFLICT (name, origin) DO UPDATE SET node = ?3, at = ?4, edition = ?4, data = ?5 RETURNING true"
		args = append(args, l.zstd.seal(nil, codecZstd, 0, data))
	}
	done, _ = selectValue[bool](ctx, l.shared.control, statement, args...)
	return done
}

// Others returns the other nodes' values, with those of nodes that have lately gone. It does not wait for the database.
func (p *Post[T]) Others() []Posted[T] { return p.read(false) }

// OfLeader returns the last value that another node posted as the leader. Its Value is nil if none has lately.
func (p *Post[T]) OfLeader() Posted[T] {
	if all := p.read(true); len(all) > 0 {
		return all[0]
	}
	return Posted[T]{}
}

func (p *Post[T]) read(ofLeader bool) (all []Posted[T]) {
	l := p.ledger
	if l == nil || l.shared == nil || l.shared.posts.Load() == nil {
		return nil
	}
	stored, nodes, now := *l.shared.posts.Load(), l.Nodes(), l.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.decoded == nil || len(p.decoded) > len(stored) {
		p.decoded = map[string]decodedPost[T]{}
	}
	for i := range stored {
		s := &stored[i]
		if s.name != p.name || (s.origin == "") != ofLeader {
			continue
		}
		if p.decoded[s.origin].edition != s.edition {
			p.decoded[s.origin] = decodedPost[T]{s.edition, p.decode(s.data)}
		}
		posted := Posted[T]{Value: p.decoded[s.origin].value, Age: now.Sub(s.at)}
		if i := slices.IndexFunc(nodes, func(n NodeStatus) bool { return n.Node == s.node }); i >= 0 && posted.Age < postLife && (nodes[i].Leader || !ofLeader) {
			posted.Current, posted.Node = true, nodes[i]
		}
		if posted.Value != nil {
			all = append(all, posted)
		}
	}
	return all
}

// decode returns nil for what another release has written in a form that this one cannot read.
func (p *Post[T]) decode(sealed []byte) *T {
	value := new(T)
	if data, err := p.ledger.zstd.unseal(nil, 0, sealed); err != nil || json.Unmarshal(data, value) != nil {
		return nil
	}
	return value
}

// TakeAbandoned removes and returns the values of nodes that have been gone for some minutes.
func (p *Post[T]) TakeAbandoned(ctx context.Context) (values []*T, err error) {
	l := p.ledger
	if l.shared == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, controlLimit)
	defer cancel()
	rows, err := selectColumn[[]byte](ctx, l.shared.control, `
		DELETE FROM posts WHERE name = ? AND length(origin) > 0 AND at < ? AND origin NOT IN (SELECT origin FROM nodes) RETURNING data`, p.name, l.Now().Add(-abandonedAfter))
	for _, row := range rows {
		if value := p.decode(row); value != nil {
			values = append(values, value)
		}
	}
	return values, err
}

// ReadPosts reads what the other nodes have posted, without waiting for the next regular time. If it cannot, their posts age.
func (l *Ledger) ReadPosts(ctx context.Context) {
	s := l.shared
	if s == nil {
		return
	}
	s.readingPosts.Lock()
	defer s.readingPosts.Unlock()
	posts, err := selectAll(ctx, l.reads, func(p *storedPost) []any { return []any{&p.name, &p.origin, &p.node, &p.at, &p.edition} },
		"SELECT name, origin, node, at, edition FROM posts WHERE at > ? AND node != ? AND origin != ? ORDER BY node", l.Now().Add(-postsReadFor), l.Node(), s.ids.origin[:])
	var known []storedPost
	if before := s.posts.Load(); before != nil {
		known = *before
	}
	for i := 0; i < len(posts) && err == nil; i++ {
		p := &posts[i]
		if j := slices.IndexFunc(known, func(k storedPost) bool { return k.name == p.name && k.origin == p.origin && k.edition == p.edition }); j >= 0 {
			p.data = known[j].data
		} else {
			p.data, err = selectValue[[]byte](ctx, l.reads, "SELECT data FROM posts WHERE name = ? AND origin = ?", p.name, p.origin)
		}
	}
	if err == nil {
		s.posts.Store(&posts)
	}
}

// keepPostsRead runs until ctx ends.
func (l *Ledger) keepPostsRead(ctx context.Context) {
	for pause(ctx, readPostsEvery); ctx.Err() == nil; pause(ctx, readPostsEvery) {
		l.ReadPosts(ctx)
	}
}

// clearBoard removes the posts and questions that nobody will come for, until ctx ends.
func (l *Ledger) clearBoard(ctx context.Context) {
	for ; ctx.Err() == nil; pause(ctx, time.Minute) {
		limited, cancel := context.WithTimeout(ctx, controlLimit)
		_, postsErr := l.shared.control.ExecContext(limited, "DELETE FROM posts WHERE at < ?", l.Now().Add(-postsKeptFor))
		_, err := l.shared.control.ExecContext(limited, "DELETE FROM questions WHERE at < ?", l.Now().Add(-2*answerLimit))
		if err = errors.Join(postsErr, err); err != nil {
			l.log.Debug("old posts were not removed", "error", err)
		}
		cancel()
	}
}
