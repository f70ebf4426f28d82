package apir_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
)

const (
	sealID      = "5ea10000-0000-4000-8000-00000000000a"
	sealOtherID = "5ea10000-0000-4000-8000-00000000000b"
	sealAgent   = "a9e40000-0000-4000-8000-000000000001"
	sealWords   = "Declared by Example Ltd."
)

var (
	sealMorning = stampNight.Add(-14 * time.Hour)
	sealReport  = apir.SealFile{Name: "report <1>.pdf", SHA256: apir.Hash("report"), Size: 6}
	sealDraft   = apir.SealFile{Name: "draft.txt", SHA256: apir.Hash("draft"), Size: 5}
	sealForeign = apir.SealFile{Name: "foreign.txt", SHA256: apir.Hash("foreign"), Size: 7}
)

// A sealBook is what an issuer, honest or not, hashes and has stamped.
type sealBook struct {
	t           testing.TB
	declaration apir.Declaration
	acts        []apir.Act
	entries     []apir.Entry
}

// newSealBook holds the seal as entry 5, then a process act, a process act on
// another seal, a private contest, and an entry that is no act.
func newSealBook(t testing.TB) *sealBook {
	b := &sealBook{t: t, declaration: apir.Declaration{
		Declarant: "Example Ltd", DeclaredAt: sealMorning, Files: []apir.SealFile{sealReport}, Identifiers: map[string]string{"doi": "10.0/é"},
		Kind: "document", Method: "human", Statement: "Ours.\n", Title: "Annual report", Version: 1,
	}}
	b.add("Seal", `{"attestation":"`+sealWords+`","price":1.50}`, b.hash(&b.declaration))
	b.entries[0].OutputHash = new(b.declaration.FilesHash().String())
	b.addAct("process", sealID, sealDraft)
	b.addAct("process", sealOtherID, sealForeign)
	b.acts = append(b.acts, apir.Act{Kind: "contest", SealID: sealID, Actor: "Other Ltd", At: sealMorning})
	hidden := b.hash(&b.acts[2])
	b.add("Private contest on seal "+sealID, fmt.Sprintf(`{"private":true,"act_sha256":%q}`, *hidden), hidden)
	b.add("Audit", `{}`, nil)
	return b
}

func (b *sealBook) text(v interface{ Canonical() ([]byte, error) }) string {
	text, err := v.Canonical()
	if err != nil {
		b.t.Fatal(err)
	}
	return string(text)
}

func (b *sealBook) hash(v interface{ Canonical() ([]byte, error) }) *string {
	return new(apir.Hash(b.text(v)).String())
}

func (b *sealBook) add(summary, data string, input *string) {
	b.entries = append(b.entries, apir.Entry{
		AgentID: sealAgent, Sequence: int64(5 + len(b.entries)), Type: "action", InputHash: input,
		Summary: &summary, Data: jsontext.Value(data), Time: sealMorning.Add(time.Second),
	})
}

func (b *sealBook) addAct(kind, id string, files ...apir.SealFile) {
	act := apir.Act{Kind: kind, SealID: id, Actor: "Example Ltd", At: sealMorning, Version: 1, Body: proofJSON(b.t, map[string]any{"files": files})}
	b.acts = append(b.acts, act)
	b.add(kind, `{"act":`+b.text(&act)+`}`, b.hash(&act))
}

type sealItem struct {
	Sequence  int64  `json:"sequence_number"`
	Hash      string `json:"chain_hash"`
	Canonical string `json:"canonical"`
}

type sealHead struct {
	Agent string `json:"agent_id"`
	Hash  string `json:"chain_hash"`
}

type sealAnchor struct {
	Head     string     `json:"head_chain_hash"`
	Sequence int64      `json:"head_sequence_number"`
	Heads    []sealHead `json:"chain_heads"`
	Root     string     `json:"merkle_root"`
	At       time.Time  `json:"anchored_at"`
	Response []byte     `json:"tsa_response_der_b64"`
}

// A sealDoc is a proof as its holder can edit it.
type sealDoc struct {
	Format      string      `json:"format"`
	ID          string      `json:"seal_id"`
	Attestation string      `json:"attestation"`
	RecordedAt  time.Time   `json:"recorded_at"`
	Declaration string      `json:"declaration_canonical"`
	Chain       []sealItem  `json:"chain"`
	Anchor      *sealAnchor `json:"anchor"`
}

func (b *sealBook) unstamped() *sealDoc {
	d := &sealDoc{Format: "apir-seal-proof/1", ID: sealID, Attestation: sealWords, RecordedAt: b.entries[0].Time, Declaration: b.text(&b.declaration)}
	prev := apir.Hash("entry 4").String()
	for i := range b.entries {
		e := &b.entries[i]
		e.PrevHash = new(prev)
		prev = *b.hash(e)
		e.ChainHash = prev
		d.Chain = append(d.Chain, sealItem{e.Sequence, prev, b.text(e)})
	}
	return d
}

func (b *sealBook) proof() *sealDoc {
	d := b.unstamped()
	last, other := b.entries[len(b.entries)-1], stampHeads(1)[0]
	s := stampAt(b.t, stampNight, last.ChainHash, other)
	d.Anchor = &sealAnchor{s.Head, last.Sequence, []sealHead{{last.AgentID, s.Head}, {sealOtherID, other}}, s.MerkleRoot, s.AnchoredAt, s.Response}
	return d
}
