package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
)

// Login is connection.start-ok without its secret.
type Login struct {
	// Client holds the client's properties, if they can be read.
	Client    Table
	Mechanism string
	// Named reports whether the mechanism gives exactly one User. With a token for a password, that may be empty.
	Named bool
	User  string
}

// Decode fills m from a ConnectionStartOk frame.
func (m *Login) Decode(f Frame) error {
	c := f.arguments()
	client, _ := ParseTable(c.long()) // They only describe the client.
	*m = Login{Client: client, Mechanism: string(c.short())}
	m.User, m.Named = saslUser(m.Mechanism, c.long())
	return c.err("connection.start-ok")
}

func saslUser(mechanism string, response []byte) (user string, named bool) {
	switch mechanism {
	case "PLAIN":
		// The parts are who to act as, the user and the password.
		parts := bytes.SplitN(response, []byte{0}, 4)
		if len(parts) == 3 && (len(parts[0]) == 0 || bytes.Equal(parts[0], parts[1])) {
			return string(parts[1]), true
		}
	case "AMQPLAIN":
		fields, _ := ParseTable(response) // An unreadable table names nobody.
		if len(fields)-len(fields.Without("LOGIN")) == 1 {
			user, named = fields.Get("LOGIN").Text()
			return strings.Clone(user), named // A copy, which does not keep the password in memory.
		}
	}
	return "", false
}

// SASLLogin reads an AMQP 1.0 sasl-init frame.
func SASLLogin(frame []byte) (login Login, err error) {
	c := cursor[[]byte]{rest: frame}
	c.take(4)
	offset, kind := c.uint(1), c.uint(1)
	c.take(max(offset, 2)*4 - 6)
	// sized reads a value that has a code for a one-byte length, and 0x10 more for a four-byte one.
	sized := func(code uint64) (value []byte, width uint64) {
		switch c.uint(1) {
		case code:
			return c.short(), 1
		case code + 0x10:
			return c.long(), 4
		}
		return nil, 0
	}
	const saslFrame, saslInit, smallDescriptor, descriptor, list, symbol, octets = 1, 0x41, 0x53, 0x80, 0xc0, 0xa3, 0xa0
	var performative uint64
	switch c.uint(2) {
	case smallDescriptor:
		performative = c.uint(1)
	case descriptor:
		performative = c.uint(8)
	}
	fields, width := sized(list)
	if kind != saslFrame || performative != saslInit {
		err = fmt.Errorf("%w frame: it is not sasl-init", ErrMalformed)
	}
	err, c.rest = cmp.Or(err, c.err("sasl-init")), fields
	c.take(width) // the number of fields
	name, _ := sized(symbol)
	if err = cmp.Or(err, c.err("sasl-init")); err != nil {
		return Login{}, err
	}
	response, _ := sized(octets)
	login.Mechanism = string(name)
	login.User, login.Named = saslUser(login.Mechanism, response)
	return login, nil
}
