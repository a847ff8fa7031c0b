//go:build !js

package heddle_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// files returns the repository's files with that extension, by path.
func files(t *testing.T, ext string) map[string]string {
	t.Helper()
	found := map[string]string{}
	err := filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.Name() == ".git" && d.IsDir(), d.Name() == "testdata" && ext == ".go":
			return fs.SkipDir
		case filepath.Ext(path) != ext:
			return nil
		}
		text, err := os.ReadFile(path)
		found[path] = string(text)
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files: %v", len(found), ext, err)
	}
	return found
}

// squeeze leaves out blank lines, and makes all other spacing alike.
func squeeze(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			b.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return b.String() + "\n"
}

func excerpts(snippet, source string) bool {
	for part := range strings.SplitSeq(squeeze(snippet), "\n// ...") {
		_, rest, found := strings.Cut(source, strings.TrimSuffix(part, "\n")+"\n")
		if !found {
			return false
		}
		source = "\n" + rest
	}
	return true
}

// A Go block in the docs is either a whole file, which is compiled here, or an
// excerpt from a file that is compiled with the module, where "// ..." skips ahead.
func TestSnippetsCompile(t *testing.T) {
	var sources []string
	for _, text := range files(t, ".go") {
		sources = append(sources, squeeze(text))
	}
	block := regexp.MustCompile("(?ms)^ *```go\r?\n(.*?)^ *```")
	for path, text := range files(t, ".md") {
		for _, match := range block.FindAllStringSubmatch(text, -1) {
			snippet := match[1]
			if slices.ContainsFunc(sources, func(s string) bool { return excerpts(snippet, s) }) {
				continue
			}
			if !strings.HasPrefix(snippet, "package ") {
				t.Errorf("%s: this is in no Go file:\n%s", path, snippet)
				continue
			}
			file := filepath.Join(t.TempDir(), "snippet.go")
			if err := os.WriteFile(file, []byte(snippet), 0o600); err != nil {
				t.Fatal(err)
			}
			if out, err := exec.Command("go", "vet", file).CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s\n%s", path, err, out, snippet)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	link := regexp.MustCompile(`\]\(([^):#]+)[#)]`)
	for path, text := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
