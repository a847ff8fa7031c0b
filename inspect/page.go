package inspect

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"strings"
	"sync"
)

//go:embed page/*.html page/*.css page/*.js page/third_party/dagre/dagre.min.js page/third_party/dagre/LICENSE
var pageFiles embed.FS

// scripts are joined into one, in this order. The first begins with "use strict",
// which then holds for them all.
var scripts = []string{
	"third_party/dagre/dagre.min.js",
	"dom.js", "words.js", "diagram.js", "poll.js", "tree.js", "detail.js", "fleet.js", "app.js",
}

// page returns the one document that the browser loads, and the policy that lets
// nothing run in it but its own script.
var page = sync.OnceValues(func() (html, policy string) {
	style, script := pageFile("style.css"), "/* dagre:\n"+pageFile("third_party/dagre/LICENSE")+"*/\n"
	for _, name := range scripts {
		script += pageFile(name) + "\n"
	}
	html = strings.NewReplacer("/*style*/", style, "/*script*/", script).Replace(pageFile("index.html"))
	policy = "default-src 'none'; connect-src 'self'; img-src data:; form-action 'none'; base-uri 'none'" +
		"; style-src " + sourceHash(style) + "; script-src " + sourceHash(script)
	return html, policy
})

// pageFile leaves out the carriage returns of a checkout on Windows, since a browser
// hashes what it has parsed, which has none.
func pageFile(name string) string {
	text, err := pageFiles.ReadFile("page/" + name)
	if err != nil {
		panic(err) // it is embedded
	}
	return strings.ReplaceAll(string(text), "\r", "")
}

func sourceHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
