package aat

import (
	"bytes"
	"context"
	"fmt"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A Catalog is what a deployment declares that its trails may contain. A check
// whose field is nil is not made, and the report says so.
type Catalog struct {
	// EventTypes are the event types, besides those of corrections, tombstones
	// and rollovers.
	EventTypes []string
	// Operations are the operations of actions. If it is nil, an operation need
	// only name a thing and a deed, as "invoice.pay" does and "run" does not.
	Operations []string
	// Resolve reports whether the deployment knows an identity: an actor, a
	// principal, or an approval's reviewer, whose type is "human". It is called
	// from one goroutine, and its answers are remembered. An error ends the
	// check without a verdict.
	Resolve func(ctx context.Context, typ, id string) (bool, error)
}

// maxRemembered bounds the bytes that remembered identities take.
const maxRemembered = 4 << 20

// A catalog is a Catalog made ready for look-ups.
type catalog struct {
	events, operations map[string]bool
	resolve            func(ctx context.Context, typ, id string) (bool, error)
	resolved           map[string]bool
	remembered         int
	key                []byte
	waived             bool // nothing is checked
}

func newCatalog(c Catalog) catalog {
	return catalog{
		events:     setOf(c.EventTypes, correctionEvent, tombstoneEvent, rolloverEvent),
		operations: setOf(c.Operations),
		resolve:    c.Resolve,
		resolved:   map[string]bool{},
	}
}

// setOf returns nil if names is nil.
func setOf(names []string, more ...string) map[string]bool {
	if names == nil {
		return nil
	}
	set := map[string]bool{}
	for _, name := range append(more, names...) {
		set[name] = true
	}
	return set
}

func (c *catalog) check(ctx context.Context, l *line) error {
	if c.waived {
		return nil
	}
	if c.events != nil && !c.events[string(l.event)] {
		l.differ("unknown_event_type", apir.ErrDenied, "the event type is not in the catalogue", nil, l.event)
	}
	switch {
	case len(l.operation) == 0, l.claim.denied:
	case c.operations == nil && !typed(l.operation):
		l.differ("untyped_operation", apir.ErrDenied, "the operation is generic: it must name a thing and what is done to it", nil, l.operation)
	case c.operations != nil && !c.operations[string(l.operation)]:
		l.differ("unknown_operation", apir.ErrDenied, "the operation is not in the catalogue", nil, l.operation)
	}
	if c.resolve == nil {
		return nil
	}
	err := c.checkIdentity(ctx, l, "actor", l.actor.Get("type").Text(), l.actor.Get("id").Text())
	if err == nil && !empty(l.principal) {
		err = c.checkIdentity(ctx, l, "principal", l.principal.Get("type").Text(), l.principal.Get("id").Text())
	}
	if err == nil && !l.reviewer.Null() {
		err = c.checkIdentity(ctx, l, "reviewer", []byte("human"), l.reviewer.Text())
	}
	return err
}

// typed reports whether an operation has two parts or more, and no wildcard.
func typed(operation []byte) bool {
	const separators = "._:/-"
	return bytes.ContainsAny(bytes.Trim(operation, separators), separators) && bytes.IndexByte(operation, '*') < 0
}

func (c *catalog) checkIdentity(ctx context.Context, l *line, role string, typ, id []byte) error {
	c.key = append(append(append(c.key[:0], typ...), 0xff), id...) // 0xff is in no UTF-8 text
	known, asked := c.resolved[string(c.key)]
	if !asked && len(id) > 0 {
		var err error
		if known, err = c.resolve(ctx, string(typ), string(id)); err != nil {
			return fmt.Errorf("aat: resolving an identity: %w", err)
		}
		if c.remembered += len(c.key) + 64; c.remembered > maxRemembered {
			c.resolved, c.remembered = map[string]bool{}, 0
		}
		c.resolved[string(c.key)] = known
	}
	if !known {
		class := apir.ErrDenied
		if l.claim.denied {
			class = "" // a stranger who was turned away is worth only a note
		}
		l.fail("unresolved_identity", class, "the %s, %q of type %q, is not known to the deployment", role, canon.Clip(id), canon.Clip(typ))
	}
	return nil
}
