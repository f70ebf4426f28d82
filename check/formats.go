package check

import (
	"context"
	"io"

	"github.com/apir/apir"
	"github.com/apir/apir/aat"
	"github.com/apir/apir/decisionpassport"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
	"github.com/apir/apir/korg"
)

// A format is all that this package knows of one kind of record.
type format struct {
	name  string
	title string // with its article
	// family is shared by the formats whose entries can be compared.
	family string
	takes  setting
	// verify is nil for an export, which is not one stream.
	verify func(ctx context.Context, r io.Reader, o *run) (*apir.Report, error)
	// list is nil where the verifier itself visits the entries.
	list lister
}

var formats = []format{
	{
		name: "export", title: "an APIR export", family: "log book",
		takes: setRoots | setDatedBy | setHeads | setReceipts | setStamps | setAgent,
	},
	{
		name: "seal", title: "a seal proof", family: "log book", list: listSeal,
		takes: setRoots | setDatedBy | setHeads | setAgent | setFiles | setSealID,
		verify: whole(func(data []byte, o *run) (*apir.VerifiedSeal, error) {
			return apir.VerifySeal(data, apir.SealOptions{
				Roots: o.Roots, DatedBy: o.DatedBy, Heads: o.Heads, Agent: o.Agent, Files: o.Files, SealID: o.SealID,
			})
		}),
	},
	{
		name: "anchor", title: "a stamp", family: "stamp", list: listStamp,
		takes: setRoots | setDatedBy | setHeads,
		verify: whole(func(data []byte, o *run) (*apir.VerifiedStamp, error) {
			return apir.VerifyStamp(data, apir.StampOptions{Roots: o.Roots, DatedBy: o.DatedBy, Heads: o.Heads})
		}),
	},
	{
		name: "passport", title: "a passport", family: "passport", list: listPassport,
		takes:  setKeys | setAt | setAgent,
		verify: whole(func(data []byte, o *run) (*apir.VerifiedPassport, error) { return apir.VerifyPassport(data, o.paper()) }),
	},
	{
		name: "mandate", title: "a mandate", family: "mandate", list: listMandate,
		takes:  setKeys | setAt | setAgent,
		verify: whole(func(data []byte, o *run) (*apir.VerifiedMandate, error) { return apir.VerifyMandate(data, o.paper()) }),
	},
	{
		name: "entries", title: "a list of log book entries", family: "log book",
		takes: setHeads | setReceipts | setAgent,
		verify: func(ctx context.Context, r io.Reader, o *run) (*apir.Report, error) {
			return apir.VerifyChainJSON(ctx, r, apir.ChainOptions{Heads: o.Heads, Receipts: o.Receipts, Agent: o.Agent, Visit: o.visitLogBook()})
		},
	},
	{
		name: "korg", title: "a korg ledger or receipt", family: "korg", list: listKorg,
		takes: setPublicKey | setHMACKey | setHeads | setAnchors, verify: verifyKorg,
	},
	{
		name: "korgcert", title: "a korg certificate", family: "korg", list: listKorg,
		takes: setPublicKey | setHeads | setAnchors, verify: verifyKorg,
	},
	{
		name: "decision-passport", title: "a Decision Passport bundle", family: "bundle", list: listDecisionPassport,
		takes: setHeads,
		verify: func(ctx context.Context, r io.Reader, o *run) (*apir.Report, error) {
			result, err := decisionpassport.Verify(ctx, r, decisionpassport.Options{Heads: o.Heads})
			if err != nil {
				return nil, err
			}
			return result.Report, nil
		},
	},
	{
		name: "aat", title: "an aat-ref-1 audit trail", family: "aat", list: listAAT,
		takes: setPublicKey | setHeads,
		verify: func(ctx context.Context, r io.Reader, o *run) (*apir.Report, error) {
			return aat.Verify(ctx, r, aat.Options{PublicKey: o.PublicKey, Heads: o.Heads})
		},
	},
}

// Formats returns the names that [Options.Format] takes.
func Formats() []string {
	var names []string
	for _, f := range formats {
		names = append(names, f.name)
	}
	return names
}

func formatNamed(name string) *format {
	for i := range formats {
		if formats[i].name == name {
			return &formats[i]
		}
	}
	return nil
}

func (o *Options) paper() apir.PaperOptions {
	return apir.PaperOptions{Keys: o.Keys, At: o.At, Agent: o.Agent}
}

// maxWhole bounds a document that is read at once. Each verifier has its own,
// lower limit.
const maxWhole = 2 * stream.MaxEnvelope

func readWhole(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxWhole+1))
	if len(data) > maxWhole {
		return nil, canon.Limitf("the file is longer than the limit of %d bytes", maxWhole)
	}
	return data, err
}

// whole adapts a verifier of a document that is read at once.
func whole[V interface{ Report() *apir.Report }](verify func([]byte, *run) (V, error)) func(context.Context, io.Reader, *run) (*apir.Report, error) {
	return func(_ context.Context, r io.Reader, o *run) (*apir.Report, error) {
		data, err := readWhole(r)
		if err != nil {
			return nil, err
		}
		v, err := verify(data, o)
		if err != nil {
			return nil, err
		}
		return v.Report(), nil
	}
}

func verifyExport(ctx context.Context, c *content, o *run) (*apir.Report, error) {
	opts := apir.ExportOptions{
		Roots: o.Roots, DatedBy: o.DatedBy, Stamps: o.Stamps, Heads: o.Heads, Receipts: o.Receipts, Agent: o.Agent,
		Progress: o.Progress, Visit: o.visitLogBook(),
	}
	var v *apir.VerifiedExport
	var err error
	if c.folder != nil {
		v, err = apir.VerifyExportFS(ctx, c.folder, opts)
	} else {
		v, err = apir.VerifyExportZip(ctx, c.file, c.file.Size(), opts)
	}
	if err != nil {
		return nil, err
	}
	return v.Report(), nil
}

func verifyKorg(ctx context.Context, r io.Reader, o *run) (*apir.Report, error) {
	return korg.Verify(ctx, r, korg.Options{
		HMACKey: o.HMACKey, PublicKey: o.PublicKey, Heads: o.Heads, Anchors: o.Anchors, Certificate: o.Format == "korgcert",
	})
}
