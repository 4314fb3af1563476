package auth

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/refusal"
)

const (
	minPassword = 12
	maxPassword = 256

	// The costs are OWASP's for Argon2id. A stored hash names them, so that later ones can differ.
	argonMemory, argonPasses = 19 << 10, 2
)

// Attempt is one try at a password.
type Attempt struct {
	Name, Password string
	// Address is the caller's IP address, and Source is how audit records show it.
	Address, Source string
	// Mark is what an earlier sign-in left with this browser, if anything.
	Mark string
}

// SignInWithPassword returns a new session's secret, and a mark for the browser to keep. A browser that shows
// its mark has tries of its own, which nobody else can use up. It fails with ErrUnknown or a *TooManyError.
func (s *Service) SignInWithPassword(ctx context.Context, try Attempt) (session, mark string, err error) {
	if len(try.Name) > utf8.UTFMax*maxNameLength || len(try.Password) > utf8.UTFMax*maxPassword {
		return "", "", ErrUnknown
	}
	users, err := s.store.List(ctx, ledger.CredentialUser, s.now())
	if err != nil {
		return "", "", err
	}
	// An unknown name is counted and hashed like any other, so that the answer does not tell which names exist.
	user, found := userNamed(users, try.Name)
	nonce, _, _ := strings.Cut(try.Mark, ".")
	known := found && hmac.Equal([]byte(try.Mark), []byte(markFor(user, nonce)))
	right, err := s.throttle.attempt(ctx, s.now(), callerOf(try, user.Hash, known), func() bool { return s.passwordMatches(user.Hash, try.Password) })
	if err != nil {
		return "", "", err
	} else if !right {
		return "", "", ErrUnknown
	}
	session, err = s.exchange(ctx, user, try.Source)
	return session, markFor(user, rand.Text()), err
}

// ChangePassword gives the user in an actor's name a new password if the old one is right, and ends their sessions and links.
func (s *Service) ChangePassword(ctx context.Context, by actor.Actor, old, next string) error {
	users, err := s.store.List(ctx, ledger.CredentialUser, s.now())
	if err != nil {
		return err
	}
	user, found := userNamed(users, by.Name)
	if !found {
		return refusal.New(refusal.Conflict, "%s is not a user with a password in Tracker, so there is none to change", by.Name)
	} else if err := checkPassword(next); err != nil {
		return err
	}
	who := caller{allowed: map[string]int{"change " + string(user.Hash): triesPerName}, known: true}
	right, err := s.throttle.attempt(ctx, s.now(), who, func() bool { return len(old) <= utf8.UTFMax*maxPassword && s.passwordMatches(user.Hash, old) })
	if many, ok := errors.AsType[*TooManyError](err); ok {
		return refusal.New(refusal.Busy, "there were too many tries; wait %.0f min", math.Ceil(many.Wait.Minutes()))
	} else if !right {
		return refusal.BadField("old_password", "the old password is wrong")
	}
	return s.setPassword(ctx, by, user.Name, next, user.Hash)
}

// markFor signs with the password's salted hash, so marks need no storage, and end with the password.
func markFor(user ledger.Credential, nonce string) string {
	signature := hmac.New(sha256.New, user.Hash)
	signature.Write([]byte(nonce))
	return nonce + "." + hex.EncodeToString(signature.Sum(nil))
}

func (s *Service) hashPassword(password string) ([]byte, error) {
	if err := checkPassword(password); err != nil {
		return nil, err
	}
	return s.deriveKey(password, []byte(rand.Text())), nil
}

func checkPassword(password string) error {
	switch length := utf8.RuneCountInString(cleanPassword(password)); {
	case length < minPassword || length > maxPassword:
		return refusal.BadField("password", "a password needs %d to %d characters, and this has %d", minPassword, maxPassword, length)
	case !utf8.ValidString(password) || strings.ContainsFunc(cleanPassword(password), unicode.IsControl):
		return refusal.BadField("password", "the password could not be typed into a browser: it must be one line of UTF-8 text")
	}
	return nil
}

func (s *Service) passwordMatches(stored []byte, password string) bool {
	_, rest, _ := bytes.Cut(stored, []byte("$"))
	salt, _, _ := bytes.Cut(rest, []byte("$"))
	return subtle.ConstantTimeCompare(stored, s.deriveKey(password, salt)) == 1
}

func (s *Service) deriveKey(password string, salt []byte) []byte {
	key := argon2.IDKey([]byte(cleanPassword(password)), salt, argonPasses, s.hashMemory, 1, 32)
	return fmt.Appendf(nil, "argon2id m=%d t=%d p=1$%s$%x", s.hashMemory, argonPasses, salt, key)
}

// cleanPassword normalises Unicode, so that any keyboard gives the same password, and trims the spaces that a paste may add.
func cleanPassword(password string) string { return strings.TrimSpace(norm.NFKC.String(password)) }
