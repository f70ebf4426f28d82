package apirtest

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zip"

	"github.com/apir/apir"
)

// ExportOptions choose the entries of an export. The zero value takes them all.
type ExportOptions struct {
	// Agents and Types, if not empty, keep only entries of those agents and
	// event types.
	Agents, Types []string
	// From and To, if not zero, keep only entries of that time or later, and of
	// that time or earlier.
	From, To time.Time
	// NewestFirst lists the entries in the reverse of the order written.
	NewestFirst bool
}

func (o *ExportOptions) keeps(r *row) bool {
	return (len(o.Agents) == 0 || slices.ContainsFunc(o.Agents, func(id string) bool { return strings.EqualFold(id, r.agentID) })) &&
		(len(o.Types) == 0 || slices.Contains(o.Types, r.eventType)) &&
		!r.time.Before(o.From) && (o.To.IsZero() || !r.time.After(o.To))
}

// Export writes the zip that an owner downloads. For each chain it carries the
// newest [Server.Stamp] whose head is among the entries chosen; without one,
// the export is only Consistent. Its report.pdf is a placeholder.
func (s *Server) Export(w io.Writer, opts ExportOptions) error {
	s.mu.Lock()
	rows, anchors := slices.Clone(s.rows), slices.Clone(s.anchors)
	s.mu.Unlock()
	rows = slices.DeleteFunc(rows, func(r *row) bool { return !opts.keeps(r) })
	if opts.NewestFirst {
		slices.Reverse(rows)
	}

	now := s.Clock.Now()
	b := bundle{zip: zip.NewWriter(w), now: now, manifest: manifest{
		Format: "apir.evidence-manifest.v1", BundleID: uuid.NewString(), EventCount: len(rows), Files: map[string]listing{},
	}}
	b.add("events.json", func(w io.Writer) error { return s.writeEvents(w, b.manifest.BundleID, rows, &opts) })
	b.addJSON("anchors.json", anchorsFile{"apir.evidence-anchors.v1", s.covering(anchors, rows)})
	b.addJSON("custody.json", struct {
		ExportedAt time.Time `json:"exported_at"`
	}{now})
	b.add("report.pdf", func(w io.Writer) error {
		_, err := io.WriteString(w, "%PDF-1.4\n% apirtest writes no report.\n%%EOF\n")
		return err
	})

	m := b.manifest
	m.Hash = apir.Hash(must(json.Marshal(m, json.Deterministic(true)))).String()
	mac := hmac.New(sha256.New, []byte(s.OrgID))
	mac.Write([]byte(m.Hash))
	m.Signature, m.Algorithm = hex.EncodeToString(mac.Sum(nil)), "HMAC-SHA256"
	m.Hint = "Test data from apirtest. APIR did not issue it."
	b.addJSON("manifest.json", m)
	if b.err == nil {
		b.err = b.zip.Close()
	}
	if b.err != nil {
		return fmt.Errorf("apirtest: writing an export: %w", b.err)
	}
	return nil
}

func (s *Server) writeEvents(w io.Writer, bundleID string, rows []*row, opts *ExportOptions) error {
	filters, err := json.Marshal(struct {
		Agents []string  `json:"agent_ids,omitempty"`
		Types  []string  `json:"event_types,omitempty"`
		From   time.Time `json:"from,omitzero"`
		To     time.Time `json:"to,omitzero"`
	}{opts.Agents, opts.Types, opts.From, opts.To})
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, `{"format": "apir.evidence-bundle.v1", "bundle_id": "%s", "org_id": "%s", "filters": %s, "event_count": %d, "events": [`,
		bundleID, s.OrgID, filters, len(rows))
	separator := "\n"
	for _, r := range rows {
		// The canonical text holds the nine fields as the database prints them.
		fields := r.canonical[1 : len(r.canonical)-1]
		hash, _ := jsontext.AppendQuote(nil, r.hash) // Entry.Canonical has refused invalid UTF-8
		fmt.Fprintf(out, `%s{"id": "%s", "org_id": "%s", %s, "chain_hash": %s}`, separator, r.id, s.OrgID, fields, hash)
		separator = ",\n"
	}
	fmt.Fprint(out, "\n]}\n")
	return out.Flush()
}

type anchorsFile struct {
	Format  string         `json:"format"`
	Anchors []exportAnchor `json:"anchors"`
}

// A token is the part of a stamp that exports and seal proofs spell alike.
type token struct {
	MerkleRoot string    `json:"merkle_root"`
	AnchoredAt time.Time `json:"anchored_at"`
	URL        string    `json:"tsa_url"`
	Response   []byte    `json:"tsa_response_der_b64"`
}

func (s *Server) token(a *anchor) token {
	return token{a.stamp.MerkleRoot, a.stamp.AnchoredAt, s.URL + "/tsr", a.stamp.Response}
}

type exportAnchor struct {
	token
	Heads  []string `json:"heads"`
	Covers []head   `json:"covers"`
}

// covering finds, for each chain, the newest stamped head that is among rows.
func (s *Server) covering(anchors []*anchor, rows []*row) (found []exportAnchor) {
	present := make(map[head]bool, len(rows))
	for _, r := range rows {
		present[head{r.agentID, r.hash}] = true
	}
	covered := map[string]bool{}
	for _, a := range slices.Backward(anchors) {
		var covers []head
		for _, h := range a.heads {
			if present[h] && !covered[h.AgentID] {
				covers, covered[h.AgentID] = append(covers, h), true
			}
		}
		if covers != nil {
			found = append(found, exportAnchor{s.token(a), a.stamp.Heads, covers})
		}
	}
	return found
}

type manifest struct {
	Format     string             `json:"format"`
	BundleID   string             `json:"bundle_id"`
	EventCount int                `json:"event_count"`
	Files      map[string]listing `json:"files"`
	// Hash covers what comes before it.
	Hash      string `json:"manifest_hash,omitempty"`
	Signature string `json:"signature,omitempty"`
	Algorithm string `json:"signature_alg,omitempty"`
	Hint      string `json:"verify_hint,omitempty"`
}

type listing struct {
	SHA256 string    `json:"sha256"`
	Bytes  byteCount `json:"bytes"`
}

type byteCount int64

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// A bundle is a zip that lists each file in its manifest. It keeps the first
// error, and writes nothing after it.
type bundle struct {
	zip      *zip.Writer
	now      time.Time
	manifest manifest
	err      error
}

func (b *bundle) add(name string, write func(io.Writer) error) {
	if b.err != nil {
		return
	}
	var file io.Writer
	if file, b.err = b.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: b.now}); b.err != nil {
		return
	}
	sum, size := sha256.New(), byteCount(0)
	b.err = write(io.MultiWriter(file, sum, &size))
	b.manifest.Files[name] = listing{hex.EncodeToString(sum.Sum(nil)), size}
}

func (b *bundle) addJSON(name string, content any) {
	b.add(name, func(w io.Writer) error {
		return json.MarshalWrite(w, content, json.Deterministic(true), jsontext.WithIndent("  "))
	})
}
