// Package check takes any file that this module can verify: it detects the
// format, runs that format's verifier, and presents the result. It holds no
// verifier of its own. The apir command and the offline page are built on it.
//
// [Verify] checks one [Input] and [VerifyAll] many; a [Batch] writes itself as
// text, JSON, HTML or Markdown. [List] and [Diff] look inside records.
package check

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/archive"
	"github.com/apir/apir/internal/canon"
)

// A Result is the outcome for one input.
type Result struct {
	Name string
	// SHA256 is the input's hash, if [Options.HashInput] asked for it and the
	// whole input was read. For an unpacked export it is that of manifest.json.
	SHA256 string
	// Report holds the verdict. It is nil if Unchecked is set.
	Report *apir.Report
	// Unchecked is why there is no verdict: the input could not be read, an
	// option cannot apply to it, or the check was cancelled.
	Unchecked error

	takes  setting
	folder bool
}

// Verify checks one input of any format, offline. Only a Verified input gives a
// nil error. One that Failed, or is only Consistent ([apir.ErrUnvouched]), gives
// an [*apir.Error]. Malformed and unrecognised files are Failed.
//
// Set [Options.Format] if you expect one format. Otherwise any Verified record
// passes, such as a public passport sent in place of an export.
func Verify(ctx context.Context, in Input, opts Options) (Result, error) {
	result := (&run{Options: opts}).check(ctx, in)
	return result, result.err()
}

func (r *Result) err() error {
	if r.Report != nil && r.Report.Verdict != apir.Verified {
		return &apir.Error{Report: r.Report}
	}
	return r.Unchecked
}

// A run is the options, and what else one check needs.
type run struct {
	Options
	mixed bool        // one of several inputs
	visit func(Entry) // if set, is shown each entry, from one goroutine at a time
}

func (o *run) check(ctx context.Context, in Input) Result {
	result := Result{Name: in.Name}
	r, err := o.report(ctx, in, &result)
	if e, ok := errors.AsType[*apir.Error](err); ok {
		r, err = e.Report, nil
	}
	if err != nil {
		r = &apir.Report{Format: o.Format, Summary: "The file is not a record of a known format."}
		if result.Unchecked = r.AddError("", err); result.Unchecked != nil {
			return result
		}
	}
	result.Report = r
	return result
}

var errNoInput = errors.New("there is no input")

func (o *run) report(ctx context.Context, in Input, result *Result) (*apir.Report, error) {
	if o.Format != "" && formatNamed(o.Format) == nil {
		return nil, fmt.Errorf("there is no format %q: the formats are %s", o.Format, strings.Join(Formats(), ", "))
	}
	if in.open == nil {
		return nil, errNoInput
	}
	c, err := in.open()
	if err != nil {
		return nil, err
	}
	defer c.close()
	result.folder = c.folder != nil

	f, err := o.choose(c)
	if err != nil {
		result.SHA256 = o.hashOf(c)
		return nil, err
	}
	result.takes = f.takes
	idle := o.given() &^ f.takes
	if idle != 0 && (!o.mixed || idle&^background != 0) {
		return nil, fmt.Errorf("%v cannot apply to %s", idle, f.title)
	}

	r, err := o.verify(ctx, f, c, result)
	if e, ok := errors.AsType[*apir.Error](err); ok {
		r, err = e.Report, nil
	}
	if err != nil {
		return nil, err
	}
	// Only the verifier can tell a korg certificate from a korg receipt.
	if o.Format != "" && r.Format != o.Format && r.Verdict != apir.Failed {
		return nil, wrongFormat(o.Format, r.Format)
	}
	if idle != 0 {
		r.Add(apir.Finding{Code: "option_unused", Message: fmt.Sprintf("%v played no part: this is %s", idle, f.title)})
	}
	return r, nil
}

// choose returns the format to verify the content as.
func (o *run) choose(c *content) (*format, error) {
	name, err := c.detect()
	if _, unreadable := errors.AsType[*canon.Error](err); err != nil && !unreadable {
		return nil, err
	}
	switch {
	case name == exportPart:
		return nil, failure("", apir.Finding{
			Code: "part_of_export", Class: apir.ErrMalformed, Message: "this is one file out of an APIR export, and cannot be checked alone",
			Advice: "Check the whole zip, or the folder that it was unpacked into.",
		})
	case o.Format == "" && name == "":
		f := apir.Finding{
			Code: "unrecognised", Class: apir.ErrMalformed, Message: "it is JSON, but of no known format",
			Advice: "Check that this is the file you meant. The formats are " + strings.Join(Formats(), ", ") + ".",
		}
		if e, ok := errors.AsType[*canon.Error](err); ok {
			f.Message = "it is neither a zip nor readable JSON: " + e.Cause
			if e.Limit {
				f.Class = apir.ErrLimit
			}
		}
		return nil, failure("", f)
	case o.Format == "":
		return formatNamed(name), nil
	case name == "", name == o.Format, name == "korg" && o.Format == "korgcert":
		return formatNamed(o.Format), nil
	}
	return nil, wrongFormat(o.Format, name)
}

func wrongFormat(want, found string) error {
	return failure(found, apir.Finding{
		Code: "wrong_format", Class: apir.ErrMismatch, Expected: want, Found: found,
		Message: fmt.Sprintf("it is %s, but %s was asked for", formatNamed(found).title, formatNamed(want).title),
		Advice:  "Check that this is the file you meant.",
	})
}

func failure(format string, f apir.Finding) error {
	r := &apir.Report{Format: format, Summary: "The file was not accepted as a record."}
	r.Add(f)
	return r.Conclude(false)
}

func (o *run) verify(ctx context.Context, f *format, c *content, result *Result) (*apir.Report, error) {
	if f.verify == nil {
		if err := c.spool(); err != nil {
			return nil, err
		}
		result.SHA256 = o.hashOf(c)
		return verifyExport(ctx, c, o)
	}
	in := &meter{r: c.reader()}
	if o.visit != nil && f.list != nil {
		var wait func()
		in.r, wait = tee(ctx, in.r, f.list, o.visit)
		defer wait()
	}
	if o.HashInput {
		in.hash = sha256.New()
	}
	if c.file != nil {
		in.progress, in.total = o.Progress, c.file.Size()
	}
	r, err := f.verify(ctx, in, o)
	if in.ended && in.hash != nil {
		result.SHA256 = hex.EncodeToString(in.hash.Sum(nil))
	} else {
		result.SHA256 = o.hashOf(c)
	}
	return r, err
}

// hashOf hashes the content in a pass of its own, if that is wanted and possible.
func (o *run) hashOf(c *content) string {
	if !o.HashInput || c.stream != nil {
		return ""
	}
	r := c.reader()
	if c.folder != nil {
		files, _ := archive.FS(c.folder)
		files, _ = files.Within("manifest.json")
		manifest, ok := files["manifest.json"]
		if !ok {
			return ""
		}
		f, err := manifest.Open()
		if err != nil {
			return ""
		}
		defer f.Close()
		r = f
	}
	d, _ := apir.HashReader(r) // the verifier reports what cannot be read
	return d.String()
}

// A meter hashes what is read through it, and reports progress.
type meter struct {
	r           io.Reader
	hash        hash.Hash
	progress    func(done, total int64)
	done, total int64
	ended       bool
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	if m.hash != nil {
		m.hash.Write(p[:n])
	}
	m.ended = errors.Is(err, io.EOF)
	before := m.done
	if m.done += int64(n); m.progress != nil && (m.ended || before>>20 != m.done>>20) {
		m.progress(m.done, m.total)
	}
	return n, err
}
