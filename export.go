package apir

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apir/apir/internal/archive"
	"github.com/apir/apir/internal/canon"
)

// ExportOptions are what a caller trusts and demands of an export. The zero
// value trusts FreeTSA and demands that it dates every chain.
type ExportOptions struct {
	// Roots, if set, replace FreeTSA's root certificate.
	Roots *x509.CertPool
	// DatedBy, if set, fails a stamp that is later, and a chain with no stamp.
	DatedBy time.Time
	// Stamps are timestamps from outside the export, such as those of
	// [Client.Stamp]. Each is verified, and must date an entry.
	Stamps []*Stamp
	// AllowConsistent accepts an export that nothing vouches for, which anyone
	// could have made.
	AllowConsistent bool
	// Progress, if set, is called now and then with the unpacked bytes read.
	Progress func(done, total int64)

	// These are as in [ChainOptions].
	Heads    []string
	Receipts []Receipt
	Agent    string
	Legacy   []LegacyHash
	Visit    func(Entry) error
}

// VerifyExport checks an owner's export offline: the zip at path, or the folder
// that it was unpacked into. It checks each file against the manifest, every
// entry as [VerifyChain] does, and each stamp in full. It streams, on several
// cores.
//
// A nil error means that every chain has a head which a trusted authority
// stamped, or the caller saved, and that every entry up to it links to it.
// Later entries are not vouched for; the report counts and names them. A stamp
// proves a date, not that APIR wrote the record, so look at [Report.Date] or
// set DatedBy.
//
// An export that fails, or is only Consistent, gives an [*Error] that holds the
// report. Any other error means that nothing was decided.
func VerifyExport(ctx context.Context, path string, opts ExportOptions) (*VerifiedExport, error) {
	return verifyExport(ctx, opts, func(use func(archive.Files, error) error) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		if info.IsDir() {
			return use(archive.FS(os.DirFS(path)))
		}
		return use(archive.Zip(f, info.Size()))
	})
}

// VerifyExportZip is [VerifyExport] for a zip of the given size.
func VerifyExportZip(ctx context.Context, r io.ReaderAt, size int64, opts ExportOptions) (*VerifiedExport, error) {
	return verifyExport(ctx, opts, func(use func(archive.Files, error) error) error { return use(archive.Zip(r, size)) })
}

// VerifyExportFS is [VerifyExport] for an export's files.
func VerifyExportFS(ctx context.Context, fsys fs.FS, opts ExportOptions) (*VerifiedExport, error) {
	return verifyExport(ctx, opts, func(use func(archive.Files, error) error) error { return use(archive.FS(fsys)) })
}

// An opener lists an export's files, and keeps them readable while use runs.
type opener func(use func(archive.Files, error) error) error

func (open opener) with(use func(archive.Files) error) error {
	return open(func(files archive.Files, err error) error {
		if err == nil {
			files, err = files.Within(manifestFile, eventsFile)
		}
		if err != nil {
			return err
		}
		return use(files)
	})
}

// An exportCheck is one export being verified.
type exportCheck struct {
	*book
	ctx      context.Context
	options  *ExportOptions
	files    archive.Files
	manifest manifest
	done     atomic.Int64
	blocks   []chainHash // the running hash of events.json after each block
	vouched  bool
}

func verifyExport(ctx context.Context, opts ExportOptions, open opener) (*VerifiedExport, error) {
	r := &Report{Format: "export", Summary: "The file could not be read as an APIR export."}
	b, err := newBook(r, ChainOptions{opts.Heads, opts.Receipts, opts.Agent, opts.Legacy, opts.Visit})
	if err != nil {
		return nil, err
	}
	x := &exportCheck{book: b, ctx: ctx, options: &opts}
	if err := r.AddError("", open.with(x.check)); err != nil {
		return nil, cmp.Or(b.visitErr, err)
	}
	if err := r.concludeVouched(x.vouched, opts.AllowConsistent); err != nil {
		return nil, err
	}
	v := &VerifiedExport{report: r, open: open, blocks: x.blocks, vouched: make(map[string]Ranges, len(r.Chains))}
	for _, c := range r.Chains {
		v.vouched[c.ID] = c.Vouched
	}
	return v, nil
}

func (x *exportCheck) check(files archive.Files) error {
	x.files = files
	if ok, err := x.readManifest(); !ok {
		return err
	}
	x.progress = func() {}
	if x.options.Progress != nil {
		var total int64
		for name := range x.manifest.Files {
			total += files[name].Size
		}
		x.progress = func() { x.options.Progress(min(x.done.Load(), total), total) }
		defer x.progress()
	}
	for _, name := range slices.Sorted(maps.Keys(x.manifest.Files)) {
		if name != eventsFile && name != anchorsFile {
			if _, err := x.readListed(name, nil); err != nil {
				return err
			}
		}
	}
	if _, err := x.readListed(anchorsFile, x.readAnchors); err != nil {
		return err
	}
	for i, s := range x.options.Stamps {
		x.checkOwnStamp(s, fmt.Sprintf("stamp %d given with the export", i+1))
	}

	var envelope canon.Value
	read, err := x.readListed(eventsFile, func(r io.Reader) (err error) {
		envelope, err = x.job(eventsFile).Member(x.ctx, r, "events")
		return err
	})
	if read && x.checkEnvelope(envelope) {
		x.finish(envelope)
	}
	return err
}

// checkEnvelope checks what events.json says besides its entries, and returns
// whether it is a file of entries at all.
func (x *exportCheck) checkEnvelope(envelope canon.Value) bool {
	if !x.checkFormat(eventsFile, envelope, "apir.evidence-bundle.v1") {
		return false
	}
	agree := func(code, message, expected, found string) {
		if expected != found {
			x.report.Add(Finding{Code: code, Class: ErrTampered, Place: eventsFile, Message: message, Expected: expected, Found: found})
		}
	}
	for name := range envelope.Members() {
		if string(name) != "events" && bytes.EqualFold(name, []byte("events")) {
			x.report.Add(Finding{Code: "malformed", Class: ErrMalformed, Place: eventsFile, Message: fmt.Sprintf("the member %q could be mistaken for its entries", name)})
		}
	}
	count := fmt.Sprint(x.count)
	agree("bundle_id_differs", "its bundle id is not the manifest's", string(x.manifest.BundleID), string(envelope.Get("bundle_id").JSON()))
	agree("event_count_differs", "it does not hold as many entries as the manifest counts", string(x.manifest.EventCount), count)
	if own := envelope.Get("event_count"); own.Kind() != 0 {
		agree("event_count_differs", "it does not hold as many entries as it counts", string(own.JSON()), count)
	}
	return true
}

func (x *exportCheck) finish(envelope canon.Value) {
	r := x.report
	filtered := false
	for range envelope.Get("filters").Get("event_types").Elements() {
		filtered = true
	}
	x.vouched = x.conclude(filtered)
	r.Summary = x.summary("APIR export")
	sound := r.FindingCount == 0 // otherwise a finding already says why
	for _, c := range r.Chains {
		if by := x.options.DatedBy; sound && !by.IsZero() && len(c.Dated) == 0 {
			r.Add(Finding{
				Code: "not_dated", Class: ErrMismatch, Chain: c.ID, Expected: "a stamp by " + dateText(by),
				Message: "no trusted stamp dates this chain",
			})
		}
	}
	for _, fact := range [][2]string{{"Bundle", "bundle_id"}, {"Organisation", "org_id"}} {
		if text := envelope.Get(fact[1]).Text(); len(text) > 0 {
			r.Facts = append(r.Facts, Fact{Name: fact[0], Value: canon.Clip(text)})
		}
	}
	r.NotProved = append(r.NotProved,
		"That the manifest, report.pdf and custody.json are APIR's. They agree with each other, but no stamp covers them, and only APIR can check the manifest's HMAC.")
}
