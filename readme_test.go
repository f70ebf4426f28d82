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

// Each Go block of the README must compile as the body of a function that has
// these names in scope.
const readmePreamble = `package readme

import ("context"; "errors"; "fmt"; "net/http"; "time"; "github.com/apir/apir")

var (
	ctx          context.Context
	client       *apir.Client
	agentID      string
	search       func(context.Context, string) ([]string, error)
	authenticate func(*http.Request) (string, error)
	handler      http.Handler
)
`

func TestReadmeCompiles(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(testexport.Must(os.ReadFile("README.md")), -1)
	if len(blocks) == 0 {
		t.Fatal("the README has no Go")
	}
	source := readmePreamble
	for _, block := range blocks {
		source += "\nfunc _() error {\n" + string(block[1]) + "return nil\n}\n"
	}
	file := filepath.Join(t.TempDir(), "readme.go")
	testexport.Must(0, os.WriteFile(file, []byte(source), 0o600))
	if out, err := exec.Command("go", "build", file).CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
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
