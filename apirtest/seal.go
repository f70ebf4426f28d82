package apirtest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
)

type seal struct {
	declaration []byte // its canonical text
	attestation string
	files       []apir.SealFile
}

// Seal records a declaration over at least one file, on the log book of the
// server's Registrar agent, and returns the seal's id. A zero DeclaredAt is now.
// The proof that [apir.Client.SealProof] fetches is only Consistent until the
// next [Server.Stamp].
func (s *Server) Seal(d apir.Declaration) (string, error) {
	if len(d.Files) == 0 {
		return "", errors.New("apirtest: a seal needs a file")
	}
	d.DeclaredAt = cmp.Or(d.DeclaredAt, s.Clock.Now())
	text, err := d.Canonical()
	if err != nil {
		return "", err
	}
	attestation := fmt.Sprintf("Declared by %s on %s.", d.Declarant, d.DeclaredAt.UTC().Format("2 January 2006"))
	data := must(json.Marshal(struct {
		Attestation string         `json:"attestation"`
		Declaration jsontext.Value `json:"declaration"`
	}{attestation, text}))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.registrar == "" {
		s.registrar = s.register("Registrar")
	}
	r, err := s.append(&apir.Entry{
		AgentID: s.registrar, Type: "action", Summary: new("Seal: " + d.Title), Data: data,
		InputHash: new(apir.Hash(text).String()), OutputHash: new(d.FilesHash().String()),
	})
	if err != nil {
		return "", err
	}
	s.seals[r.id] = &seal{text, attestation, slices.Clone(d.Files)}
	return r.id, nil
}

// AddAct records a later act on the seal that a.SealID names. A zero At is now.
// Of a private act the log book holds only the hash. A proof ends at the first
// stamp after its seal, so it shows only the acts added before that.
func (s *Server) AddAct(a apir.Act, private bool) error {
	a.At = cmp.Or(a.At, s.Clock.Now())
	text, err := a.Canonical()
	if err != nil {
		return err
	}
	hash := apir.Hash(text).String()
	summary, data := "Public ", fmt.Appendf(nil, `{"act":%s}`, text)
	if private {
		summary, data = "Private ", fmt.Appendf(nil, `{"private":true,"act_sha256":%q}`, hash)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seals[a.SealID] == nil {
		return fmt.Errorf("apirtest: there is no seal %q", a.SealID)
	}
	_, err = s.append(&apir.Entry{
		AgentID: s.registrar, Type: "action", InputHash: &hash, Data: data,
		Summary: new(summary + a.Kind + " on seal " + a.SealID),
	})
	return err
}

type sealProof struct {
	Format         string       `json:"format"`
	IssuedBy       string       `json:"issued_by"`
	SealID         string       `json:"seal_id"`
	Attestation    string       `json:"attestation"`
	RecordedAt     time.Time    `json:"recorded_at"`
	Declaration    string       `json:"declaration_canonical"`
	Chain          []proofEntry `json:"chain"`
	Anchor         *proofAnchor `json:"anchor"`
	NotYetAnchored *string      `json:"not_yet_anchored"`
}

type proofEntry struct {
	Sequence  int64  `json:"sequence_number"`
	ChainHash string `json:"chain_hash"`
	Canonical string `json:"canonical"`
}

type proofAnchor struct {
	token
	Head     string `json:"head_chain_hash"`
	Sequence int64  `json:"head_sequence_number"`
	Heads    []head `json:"chain_heads"`
}

func (s *Server) answerProof(r *http.Request) (int, any) {
	id := r.PathValue("id")
	sealed, start := s.seals[id], -1
	if sealed != nil {
		start = slices.IndexFunc(s.agents[s.registrar].rows, func(r *row) bool { return r.id == id })
	}
	if start < 0 {
		return http.StatusNotFound, refusal{"Seal not found"}
	}
	stamped := map[string]*anchor{} // by the Registrar's head; the oldest wins
	for _, a := range slices.Backward(s.anchors) {
		stamped[a.headOf(s.registrar)] = a
	}

	rows := s.agents[s.registrar].rows[start:]
	proof := sealProof{
		Format: "apir-seal-proof/1", IssuedBy: "apirtest", SealID: id,
		Attestation: sealed.attestation, RecordedAt: rows[0].time, Declaration: string(sealed.declaration),
	}
	for _, row := range rows {
		if apir.Hash(row.canonical).String() != row.hash {
			return http.StatusInternalServerError, refusal{"the seal's entries do not recompute"}
		}
		proof.Chain = append(proof.Chain, proofEntry{row.sequence, row.hash, string(row.canonical)})
		if a := stamped[row.hash]; a != nil {
			proof.Anchor = &proofAnchor{s.token(a), row.hash, row.sequence, a.heads}
			return http.StatusOK, proof
		}
	}
	proof.NotYetAnchored = new("The next stamp will cover this seal.")
	return http.StatusOK, proof
}

type sealLookup struct {
	OK     bool     `json:"ok"`
	Result string   `json:"result"`
	Seals  []string `json:"seal_ids,omitempty"`
}

// answerLookup never says near_match, whose rule is not published.
func (s *Server) answerLookup(r *http.Request) (int, any) {
	file, err := apir.ParseDigest(r.FormValue("sha256"))
	if err != nil {
		return http.StatusBadRequest, refusal{"sha256 must be 64 hex digits"}
	}
	answer := sealLookup{OK: true, Result: "not_on_record"}
	for id, sealed := range s.seals {
		if slices.ContainsFunc(sealed.files, func(f apir.SealFile) bool { return f.SHA256 == file }) {
			answer.Result, answer.Seals = "on_record", append(answer.Seals, id)
		}
	}
	slices.Sort(answer.Seals)
	return http.StatusOK, answer
}
