package templates

import "github.com/tracker/tracker/internal/actor"

// The paths that the server itself serves.
const (
	// SignInPath shows the sign-in page, and takes its form.
	SignInPath = "/sign-in"
	// ProviderPath sends a browser to the identity provider, which sends it back to CallbackPath.
	ProviderPath = "/sign-in/oidc"
	CallbackPath = "/sign-in/oidc/callback"
	// SignOutPath takes a POST, and ends the session.
	SignOutPath = "/sign-out"
)

// SignIn is what the sign-in page shows. Its form posts to SignInPath, with the
// hidden field "next" and the hidden field "link", a pasted "token", or a "name" and "password".
type SignIn struct {
	// Link is the code of a live one-time link. With it the page is one button,
	// so that a chat program's preview of the link does not spend it.
	Link string
	// As is who the link signs in.
	As actor.Actor
	// Next is the page to go on to.
	Next string
	// Problem is a sentence on why the last try failed.
	Problem string
	// Provider is the address that starts a sign-in through OIDC, if that is on.
	Provider string
	// Passwords says that there are local users, and Name is the one that was typed.
	Passwords bool
	Name      string
	// TriedToken says that the last try was with a token.
	TriedToken bool
	// LedgerFailing says that the ledger cannot write.
	LedgerFailing bool
}
