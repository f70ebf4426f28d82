package apir

import (
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
)

const (
	// passportHeader holds a passport's JSON in base64url. It is this library's
	// convention: APIR defines none.
	passportHeader    = "Apir-Passport"
	maxPassportHeader = 16 << 10
)

// PresentPassport sets the Apir-Passport header, from which a guard's middleware
// reads an agent's passport. It sends only what [Passport.MarshalJSON] writes,
// and returns the errors of [ParsePassport].
func PresentPassport(h http.Header, passport []byte) error {
	p, err := ParsePassport(passport)
	if err != nil {
		return err
	}
	text, err := p.MarshalJSON()
	if err == nil {
		h.Set(passportHeader, base64.RawURLEncoding.EncodeToString(text))
	}
	return err
}

type passportKey struct{}

// PassportFrom returns the passport that a guard's middleware admitted, from
// the request's context.
func PassportFrom(ctx context.Context) (*VerifiedPassport, bool) {
	v, ok := ctx.Value(passportKey{}).(*VerifiedPassport)
	return v, ok
}

// Middleware returns net/http middleware that passes on only the requests that
// [Guard.Check] admits, with the passport in their context for [PassportFrom].
// Agents send theirs with [PresentPassport].
//
// A passport is public, and shows nothing about who is calling. So authenticate
// is required: it returns the caller's agent id from your own authentication,
// such as a client certificate or an API token, or else an error, whose text the
// caller never sees.
//
// Refusals are application/problem+json, with a stable "code": 401 when the
// caller is not authenticated or shows no readable passport, 403 when the
// passport is refused, and 503 when the keys or the status cannot be had or
// authenticate's error matches [ErrUnavailable].
func (g *Guard) Middleware(authenticate func(*http.Request) (agentID string, err error)) (func(http.Handler) http.Handler, error) {
	if g.keys == nil {
		return nil, errZeroGuard
	}
	if authenticate == nil {
		return nil, errors.New("apir: the middleware needs a function that authenticates the caller: anyone can show any passport")
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			v, refusal := g.admit(r, authenticate)
			if refusal != nil {
				g.writeProblem(w, r, refusal)
				return
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), passportKey{}, v)))
		})
	}, nil
}

// A problem is a refusal, as RFC 9457 writes it.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	cause  error  // for the log alone
}

func (g *Guard) admit(r *http.Request, authenticate func(*http.Request) (string, error)) (*VerifiedPassport, *problem) {
	refuse := func(status int, code, detail string, cause error) (*VerifiedPassport, *problem) {
		return nil, &problem{http.StatusText(status), status, code, detail, cause}
	}
	const tryLater = "the agent cannot be checked now"

	agentID, err := authenticate(r)
	if errors.Is(err, ErrUnavailable) {
		return refuse(http.StatusServiceUnavailable, "unavailable", tryLater, nil)
	} else if err != nil || agentID == "" {
		// The error is not logged either, since it may quote a credential.
		return refuse(http.StatusUnauthorized, "unauthenticated", "the caller is not authenticated", nil)
	}
	values := r.Header[passportHeader]
	if len(values) != 1 {
		return refuse(http.StatusUnauthorized, "no_passport", "exactly one "+passportHeader+" header is required", nil)
	}
	if len(values[0]) > maxPassportHeader {
		return refuse(http.StatusUnauthorized, "over_limit", "the "+passportHeader+" header is too long", nil)
	}
	passport, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(values[0], "="))
	if err != nil {
		return refuse(http.StatusUnauthorized, "malformed", "the "+passportHeader+" header is not base64url", nil)
	}

	v, err := g.Check(r.Context(), agentID, passport)
	if err == nil {
		return v, nil
	}
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return refuse(http.StatusServiceUnavailable, "unavailable", tryLater, err)
	}
	f, status := e.Report.Findings[0], http.StatusForbidden
	if f.Class == ErrMalformed || f.Class == ErrLimit {
		status = http.StatusUnauthorized
	}
	return refuse(status, f.Code, "the passport is refused: "+canon.Printable(f.Message), err)
}

func (g *Guard) writeProblem(w http.ResponseWriter, r *http.Request, p *problem) {
	h, level := w.Header(), slog.LevelInfo
	h.Set("Content-Type", "application/problem+json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	switch p.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", passportHeader)
	case http.StatusServiceUnavailable:
		h.Set("Retry-After", "1")
		level = slog.LevelWarn
	}
	g.logger.Log(r.Context(), level, "apir: agent refused", "status", p.Status, "code", p.Code, "cause", p.cause)
	w.WriteHeader(p.Status)
	_ = json.MarshalWrite(w, p, jsontext.EscapeForHTML(true)) // the caller has gone
}
