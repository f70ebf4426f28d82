// Package apirtest is APIR in process, as net/http/httptest is to HTTP: the
// issuing side of the specification, for tests and demonstrations that need no
// account and no network.
//
// A [Server] takes events on loopback, chains them, stamps the heads with its
// own [Authority], and issues exports, passports, mandates and seals. The
// verifiers of package apir accept them only when given the server's roots and
// keys. Its [Clock] can be set, and a [Fault] makes it misbehave.
package apirtest

import (
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/apir/apir"
)

// A Server is APIR for one organisation, listening on loopback. It serves
//
//	POST /api/v1/events
//	GET  /.well-known/jwks.json
//	GET  /.well-known/did.json
//	GET  /api/verify-passport?id=PASSPORT
//	GET  /api/check-agent?q=PASSPORT
//	GET  /api/seal/SEAL/proof
//	GET  /api/seal/check?sha256=HEX
//	GET  /functions/v1/verify-black-box?agent_id=AGENT
//	POST /tsr
//
// Its fields are for reading. Its methods are safe for concurrent use, also
// from within a [Fault].
type Server struct {
	URL       string // the base URL, as in http://127.0.0.1:4321
	APIKey    string // the one key that the events endpoint accepts
	OrgID     string
	Authority *Authority // also served at URL + "/tsr"
	Clock     *Clock     // the server's clock, and the authority's

	http   *httptest.Server
	cancel context.CancelFunc
	faults faults

	mu       sync.Mutex
	agents   map[string]*agent
	rows     []*row      // every log book, in the order written
	anchors  []*anchor   // oldest first
	admitted []time.Time // when each event of the last minute came in

	keys      []key // the last one signs
	passports map[string]*apir.Passport
	mandates  map[string]*apir.Mandate
	seals     map[string]*seal
	registrar string // the agent whose log book holds the seals
}

// NewServer starts a server with no agents. Call [Server.Close] when done.
func NewServer() *Server {
	authority := NewAuthority()
	s := &Server{
		APIKey: "apirtest_" + rand.Text(), OrgID: uuid.NewString(),
		Authority: authority, Clock: authority.Clock,
		agents: map[string]*agent{}, keys: []key{newKey()},
		passports: map[string]*apir.Passport{}, mandates: map[string]*apir.Mandate{}, seals: map[string]*seal{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/v1/events", s.serveEvents)
	mux.HandleFunc("GET /.well-known/jwks.json", s.serveJWKS)
	mux.Handle("GET /.well-known/did.json", s.locked(s.answerDID))
	mux.Handle("GET /api/verify-passport", s.locked(s.answerPassport))
	mux.Handle("GET /api/check-agent", s.locked(s.answerCheck))
	mux.Handle("GET /api/seal/{id}/proof", s.locked(s.answerProof))
	mux.Handle("GET /api/seal/check", s.locked(s.answerLookup))
	mux.Handle("GET /functions/v1/verify-black-box", s.locked(s.answerStamp))
	mux.Handle("/tsr", authority)

	ctx, cancel := context.WithCancel(context.Background())
	s.http, s.cancel = httptest.NewUnstartedServer(s.faults.before(mux)), cancel
	s.http.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	s.http.Start()
	s.URL = s.http.URL
	return s
}

// Client returns a new client that has the server's key, and asks only this
// server, also for timestamps.
func (s *Server) Client() *apir.Client {
	return must(apir.NewClient(apir.ClientOptions{BaseURL: s.URL, APIKey: s.APIKey, HTTPClient: s.http.Client()}))
}

// Close cancels the requests in flight, hung ones included, and stops
// listening. What is on the record can still be read and exported.
func (s *Server) Close() {
	s.cancel()
	s.http.Close()
}

// locked serves a function that needs the server's lock. The answer is written
// without it, so it must share nothing that changes.
func (s *Server) locked(answer func(*http.Request) (status int, body any)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		status, body := answer(r)
		s.mu.Unlock()
		reply(w, status, body)
	})
}

// A refusal is how every endpoint says no.
type refusal struct {
	Error string `json:"error"`
}

func reply(w http.ResponseWriter, status int, answer any) {
	kind := "application/json"
	if _, ok := answer.(*credential); ok {
		kind = credentialType
	}
	w.Header().Set("Content-Type", kind)
	w.WriteHeader(status)
	_, _ = w.Write(must(json.Marshal(answer))) // a client that has gone needs no answer
}
