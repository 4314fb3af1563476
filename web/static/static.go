// Package static holds the dashboard's styles, scripts and font.
package static

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
)

//go:embed *.css *.js *.svg vendor/*.css vendor/*.js vendor/*.woff2 vendor/*.LICENSE
var files embed.FS

// Files serves the embedded files.
type Files struct {
	tags map[string]string
}

// New tags each file by its content, so that a browser keeps it until an upgrade changes it.
func New() *Files {
	f := &Files{tags: map[string]string{}}
	// Reading embedded files cannot fail.
	_ = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			content, _ := files.ReadFile(name)
			sum := sha256.Sum256(content)
			f.tags[name] = `"` + hex.EncodeToString(sum[:8]) + `"`
		}
		return nil
	})
	return f
}

// Serve answers a request for the named file.
func (f *Files) Serve(w http.ResponseWriter, r *http.Request, name string) {
	tag, known := f.tags[name]
	if !known {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("ETag", tag)
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, name)
}
