package check

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"sync"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

var (
	//go:embed report.html
	reportHTML string
	//go:embed report.css
	reportCSS string
)

var reportTemplate = sync.OnceValue(func() *template.Template {
	sum := sha256.Sum256([]byte(reportCSS))
	return template.Must(template.New("report").Funcs(template.FuncMap{
		"css":      func() template.CSS { return template.CSS(reportCSS) },
		"cssHash":  func() string { return base64.StdEncoding.EncodeToString(sum[:]) },
		"text":     canon.Printable,
		"bars":     bars,
		"key":      func(r *record) []look { return r.key(barCells) },
		"position": func(f apir.Finding) string { return f.Position() },
	}).Parse(reportHTML))
})

// WriteHTML writes the batch as one page that needs no other file, runs no
// script and prints well: the verdict and date, a picture of each chain, the
// findings and what to do, what is and is not proved, and how to repeat the
// check. Text from a record or a file name stays text.
//
// Every input has its verdict and, with [Options.HashInput], its SHA-256. The
// 100 gravest inputs of a batch are reported in detail. Of one input's chains
// the 50 gravest are drawn, in a batch 10. What is left out is counted.
func (b *Batch) WriteHTML(w io.Writer) error {
	out := bufio.NewWriter(w)
	if err := reportTemplate().Execute(out, b.document()); err != nil {
		return err
	}
	return out.Flush()
}
