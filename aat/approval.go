package aat

import (
	"crypto/sha256"
	"math"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A fingerprint stands for a text in less memory. It is zero for an empty text.
type fingerprint [12]byte

func fingerprintOf(text []byte) (f fingerprint) {
	if len(text) > 0 {
		sum := sha256.Sum256(text)
		copy(f[:], sum[:])
	}
	return f
}

func (f fingerprint) set() bool { return f != fingerprint{} }

// conflicts reports whether both texts are given, and differ.
func (f fingerprint) conflicts(g fingerprint) bool { return f.set() && g.set() && f != g }

// A stage is a set of the states in which an action is being executed.
type stage uint8

const (
	reserved stage = 1 << iota
	accepted
	unknown
	finished // completed, failed, or a state that the format does not list
	verified
)

func stageOf(state []byte) stage {
	switch State(state) {
	case "", Proposed, Denied, Approved:
		return 0
	case Reserved:
		return reserved
	case Accepted:
		return accepted
	case Unknown:
		return unknown
	case Verified:
		return verified
	}
	return finished
}

// follows reports whether one execution can reach s after the stages seen.
// They come in order, except that a lost answer can turn out to be acceptance.
func (s stage) follows(seen stage) bool {
	if s == accepted {
		seen &^= unknown
	}
	return seen < s
}

// An approval is what the trail has said so far about one approval.
type approval struct {
	expires         int64 // in microseconds since 1970, or never
	digest, request fingerprint
	granted, closed bool
	stages          stage // of the execution that used it
}

const never = math.MaxInt64

// A claim is what one record says about its approval.
type claim struct {
	stage           stage
	denied, present bool // the action was denied; the record has an approval
	id, action      fingerprint
	name, decision  []byte
	terms           approval // as this record gives them
	after           approval // the approval once this record is counted
}

func (l *line) inspectClaim(action, given, outcome canon.Value) {
	c, state := &l.claim, outcome.Get("state").Text()
	c.stage, c.denied, c.present = stageOf(state), State(state) == Denied, !empty(given)
	if !c.present {
		return
	}
	c.name, c.decision = given.Get("id").Text(), given.Get("decision").Text()
	c.id = fingerprintOf(c.name)
	c.terms = approval{expires: never, granted: string(c.decision) == "approved"}
	switch string(c.decision) {
	case "denied", "rejected", "revoked":
		c.terms.closed = true
	}
	approved, done := given.Get("parameters_digest").Text(), action.Get("parameters_digest").Text()
	c.action = fingerprintOf(done)
	if c.terms.digest = c.action; string(approved) != string(done) {
		c.terms.digest = fingerprintOf(approved)
	}
	if c.denied {
		// The record shows a control at work, perhaps against a bad approval.
		return
	}
	if c.terms.digest.conflicts(c.action) {
		l.differ("approval_digest_mismatch", apir.ErrDenied, "the approval is for other parameters than the action's", approved, done)
	}
	if t, ok := parseTime(given.Get("expires_at").Text()); ok {
		c.terms.expires = t.UnixMicro()
	}
	if t, ok := parseTime(given.Get("decided_at").Text()); ok && c.stage != 0 && t.Sub(l.at) > maxSkew {
		l.fail("approval_not_granted", apir.ErrDenied, "the approval was decided at %s, after the action", timeText(t))
	}
	if c.stage == 0 {
		return
	}
	c.terms.request = fingerprintOf(outcome.Get("request_id").Text())
	if use, _ := given.Get("use").Int(); use > 1 {
		l.fail("approval_reused", apir.ErrDenied, "the approval's use is %d, and an approval is good for one", use)
	}
	if !c.id.set() {
		l.fail("approval_not_granted", apir.ErrDenied, "the approval has no id, so nothing shows that it was used once")
	}
	if !c.action.set() {
		l.fail("approval_digest_mismatch", apir.ErrDenied, "the action has no parameters_digest for the approval to match")
	}
}

// inspectAuthority holds a policy's decision against what was then done.
func (l *line) inspectAuthority(authority, outcome canon.Value) {
	c, decision := &l.claim, authority.Get("decision").Text()
	switch string(decision) {
	case "", "allow", "review":
	case "deny":
		if c.stage != 0 {
			l.fail("executed_despite_denial", apir.ErrDenied, "the policy denied the action, and it was executed")
		}
	default:
		l.differ("unknown_decision", apir.ErrDenied, "the policy's decision is none that the format has", []byte("allow, deny or review"), decision)
	}
	if c.stage == 0 {
		return
	}
	needsApproval, needsReceipt := string(decision) == "review", false
	var other []byte
	for obligation := range authority.Get("obligations").Elements() {
		switch text := obligation.Text(); string(text) {
		case "human_approval":
			needsApproval = true
		case "retain_receipt":
			state := State(outcome.Get("state").Text())
			needsReceipt = c.stage >= finished && state != Failed
		default:
			other = text
		}
	}
	if needsApproval && !c.present {
		l.fail("obligation_unmet", apir.ErrDenied, "the policy required a person's approval, and the action was executed without one")
	}
	if needsReceipt && len(outcome.Get("receipt_ref").Text()) == 0 {
		l.fail("obligation_unmet", apir.ErrDenied, "the policy required a receipt, and the outcome names none")
	}
	l.obligation = other
}

// checkApproval holds a record's claim against the approval's history.
func (v *verifier) checkApproval(l *line) {
	c := &l.claim
	if !c.id.set() {
		return
	}
	a := approval{expires: never}
	if i, seen := v.approvals[c.id]; seen {
		a = *v.states.at(int(i))
	}
	defer func() { c.after = a }()
	a.closed = a.closed || c.terms.closed
	if c.denied {
		return
	}
	name := func() string { return canon.Clip(c.name) }
	if a.digest.conflicts(c.terms.digest) || a.expires != never && c.terms.expires != never && a.expires != c.terms.expires {
		l.fail("approval_changed", apir.ErrDenied, "approval %q was granted with other parameters or another expiry than it has here", name())
	}
	if a.granted = a.granted || c.terms.granted; a.granted {
		if !a.digest.set() {
			a.digest = c.terms.digest
		}
		a.expires = min(a.expires, c.terms.expires)
	}
	if c.stage == 0 {
		return
	}

	if !c.stage.follows(a.stages) || a.request.conflicts(c.terms.request) {
		l.fail("approval_reused", apir.ErrDenied, "approval %q was already used for another execution", name())
	}
	if !c.terms.digest.set() && a.digest.conflicts(c.action) {
		l.fail("approval_digest_mismatch", apir.ErrDenied, "approval %q is for other parameters than the action's", name())
	}
	// An approval must be in force when it is taken and when the request goes
	// out. The result may come later.
	if a.stages == 0 || a.stages == reserved && c.stage == accepted {
		v.checkInForce(l, a)
	}
	if a.stages |= c.stage; !a.request.set() {
		a.request = c.terms.request
	}
}

// checkInForce checks that an approval stands at the time of a record.
func (v *verifier) checkInForce(l *line, a approval) {
	c := &l.claim
	var code, problem string
	// A record that the file lacks may have granted the approval, or begun the
	// execution while it stood.
	class, excusable := apir.ErrDenied, c.stage != reserved
	switch {
	case a.closed || len(c.decision) > 0 && !c.terms.granted:
		code, problem = "approval_not_granted", "was refused, withdrawn or still undecided"
	case !a.granted:
		code, problem, excusable = "approval_not_granted", "is granted in no record up to here", true
	case !a.digest.set():
		code, problem, excusable = "approval_digest_mismatch", "has no parameters_digest for the action to match", true
	case l.at.UnixMicro() > a.expires:
		code, class, problem = "approval_expired", apir.ErrExpired, "expired at "+timeText(time.UnixMicro(a.expires))
	default:
		return
	}
	if excusable && !v.writing && (v.partial || v.removed > 0) {
		l.note("approval_not_checked", "approval %q %s; records that the file leaves out may explain that", canon.Clip(c.name), problem)
		return
	}
	l.fail(code, class, "the action was executed under approval %q, which %s", canon.Clip(c.name), problem)
	l.findings[len(l.findings)-1].Advice = "Ask the record's owner why the action went ahead."
}

func timeText(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.999999999 UTC") }
