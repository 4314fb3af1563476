// Package auth says who is calling and what they may do. It has three kinds of
// credential: API tokens, browser sessions and one-time sign-in links. Each is
// a random secret that is shown once and stored only as a hash.
package auth
