package apir_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/apir/apir/internal/testexport"
)

// Each Go block of the README and the manual must compile as the body of a
// function that has these names in scope.
const manualPreamble = `package manual

import (
	"context"; "crypto/ed25519"; "errors"; "fmt"; "io"; "net/http"; "testing"; "time"
	"github.com/apir/apir"
	"github.com/apir/apir/aat"
	"github.com/apir/apir/apirtest"
	"github.com/apir/apir/check"
	"github.com/apir/apir/korg"
)

type Order struct{ Shop, Amount string }

var (
	ctx                   context.Context
	t                     *testing.T
	agentID, head, prompt string
	answer, data, proof   []byte
	args                  any
	vouched               bool
	deadline              time.Time
	file, trail, w        io.ReadWriter
	privateKey            ed25519.PrivateKey
	publicKey             ed25519.PublicKey
	client                *apir.Client
	rec                   *apir.Recorder
	guard                 *apir.Guard
	mandate               *apir.VerifiedMandate
	srv                   *apirtest.Server
	ledger                *korg.Ledger
	search                func(context.Context, string) ([]string, error)
	refund                func(context.Context, Order) (string, error)
	approve               func(context.Context, Order) error
	authenticate          func(*http.Request) (string, error)
	handler               http.Handler
	r                     *http.Request
)
`

func TestManualCompiles(t *testing.T) {
	source, declared := manualPreamble, regexp.MustCompile(`(?m)^(\w+(?:, \w+)*) :=`)
	for _, page := range append(testexport.Must(filepath.Glob("docs/*.md")), "README.md") {
		for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(string(testexport.Must(os.ReadFile(page))), -1) {
			source += "\nfunc _() error {\n//line " + page + ":1\n" + block[1]
			for _, names := range declared.FindAllStringSubmatch(block[1], -1) {
				source += "fmt.Print(" + names[1] + ")\n" // a block may leave its results to the reader
			}
			source += "return nil\n}\n"
		}
	}
	file := filepath.Join(t.TempDir(), "manual.go")
	testexport.Must(0, os.WriteFile(file, []byte(source), 0o600))
	if out, err := exec.Command("go", "build", file).CombinedOutput(); err != nil {
		t.Errorf("%v (lines count from the start of a block):\n%s", err, out)
	}
}

func TestManualLinks(t *testing.T) {
	for _, page := range append(testexport.Must(filepath.Glob("docs/*.md")), "README.md", "CHANGELOG.md") {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(string(testexport.Must(os.ReadFile(page))), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" {
				slugs := strings.NewReplacer(" ", "-", "'", "", "`", "", ",", "").Replace(strings.ToLower(string(testexport.Must(os.ReadFile(target)))))
				if !strings.Contains(slugs, "#-"+link[2]+"\n") {
					t.Errorf("%s: %s has no heading %s", page, target, link[2])
				}
			}
		}
	}
}
