package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tracker/tracker/internal/testkit"
)

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	attempt(b, "open "+url, chromedp.Navigate(url))
}

// Resize sets the viewport, in CSS pixels.
func (b *Browser) Resize(width, height int64) {
	b.t.Helper()
	attempt(b, "resize", chromedp.EmulateViewport(width, height))
}

// Click clicks the first match with the mouse, once it is visible.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	attempt(b, "click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Type presses keys in the first match; "\r" is Enter.
func (b *Browser) Type(selector, keys string) {
	b.t.Helper()
	attempt(b, "type in "+selector, chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// Text is the rendered text of the first match.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return attempt(b, "read "+selector, chromedp.Text(chromedp.CSS(selector)))
}

// WaitText waits until some visible match contains text.
func (b *Browser) WaitText(selector, text string) {
	b.t.Helper()
	b.WaitFor(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.innerText.includes(%q))", selector, text))
}

// WaitFor waits until a JavaScript expression is truthy, even across page loads.
func (b *Browser) WaitFor(expression string) {
	b.t.Helper()
	check := chromedp.Evaluate[bool]("Boolean(" + expression + ")")
	attempt(b, "wait for "+expression, chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		for {
			holds, err := check(ctx, target)
			if holds {
				return nil
			}
			select {
			case <-ctx.Done():
				if err != nil {
					return err
				}
				return ctx.Err()
			case <-time.After(25 * time.Millisecond):
			}
		}
	}))
}

// Download clicks the first match, and returns the name and content of the file that arrives.
func (b *Browser) Download(selector string) (name string, content []byte) {
	b.t.Helper()
	b.Click(selector)
	testkit.Eventually(b.t, "a download from "+selector, func() bool {
		files, err := os.ReadDir(b.downloads)
		if err != nil || len(files) != 1 {
			return false
		}
		// Chromium writes under a temporary name, and renames the file when it is whole.
		name = files[0].Name()
		return !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, ".crdownload")
	})
	path := filepath.Join(b.downloads, name)
	content, err := os.ReadFile(path)
	if err == nil {
		err = os.Remove(path)
	}
	if err != nil {
		b.t.Fatalf("take the download: %v", err)
	}
	return name, content
}

// Screenshot saves the whole page as NAME.png and returns the file's path. The
// file outlives the test only if TRACKER_TEST_SCREENSHOTS names a folder for it.
func (b *Browser) Screenshot(name string) string {
	b.t.Helper()
	const lossless = 100
	picture := attempt(b, "take a screenshot", chromedp.FullScreenshot(lossless))
	folder := os.Getenv("TRACKER_TEST_SCREENSHOTS")
	if folder == "" {
		folder = b.t.TempDir()
	}
	path := filepath.Join(folder, name+".png")
	err := os.MkdirAll(folder, 0o755)
	if err == nil {
		err = os.WriteFile(path, picture, 0o644)
	}
	if err != nil {
		b.t.Fatalf("save a screenshot: %v", err)
	}
	return path
}
