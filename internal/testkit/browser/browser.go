// Package browser drives headless Chromium in tests. A console error or an
// uncaught exception on the page fails the test. Selectors are CSS, and each
// step waits for what it needs, up to testkit.Timeout.
package browser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/tracker/tracker/internal/testkit"
)

// endOfConsole is logged last, so that every earlier message is known to have arrived.
const endOfConsole = "browser: end of test"

// Browser is one tab in a Chromium of its own. Its methods fail the test, so
// call them from the test's own goroutine.
type Browser struct {
	t         testing.TB
	tab       context.Context
	downloads string
	allowed   []*regexp.Regexp
}

// New starts Chromium, from TRACKER_TEST_CHROMIUM or the PATH, until the test ends.
func New(t testing.TB) *Browser {
	t.Helper()
	b := &Browser{t: t, downloads: t.TempDir()}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), launchOptions()...)
	t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	b.tab = tab
	// The first call starts the browser, which lives as long as that call's context.
	if err := chromedp.Do(tab); err != nil {
		t.Fatalf("start Chromium (run `scripts/need chromium`, or set TRACKER_TEST_CHROMIUM): %v", err)
	}
	b.watchConsole(closeTab)
	if _, err := chromedp.CallBrowser(tab, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: b.downloads,
	}); err != nil {
		t.Fatalf("allow downloads: %v", err)
	}
	b.Resize(1440, 900)
	return b
}

func launchOptions() []chromedp.ExecAllocatorOption {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		// Some of Chromium's own traffic ignores every switch; this leaves it nowhere to go.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"))
	// The headless shell is Chromium without its windows and services, and starts in a fraction of the time.
	shell, _ := exec.LookPath("chromium-headless-shell") // Without it, chromedp looks for a whole browser.
	if path := cmp.Or(os.Getenv("TRACKER_TEST_CHROMIUM"), shell); path != "" {
		options = append(options, chromedp.ExecPath(path))
	}
	return options
}

// AllowError excuses console errors that match a regular expression, such as
// the one that Chromium logs for a 403 which the test provokes.
func (b *Browser) AllowError(pattern string) {
	b.allowed = append(b.allowed, regexp.MustCompile(pattern))
}

func (b *Browser) watchConsole(closeTab context.CancelFunc) {
	var problems []string
	var watcher sync.WaitGroup
	messages := chromedp.Console(b.tab)
	drained, markDrained := context.WithCancel(context.Background())
	watcher.Go(func() {
		defer markDrained()
		for message, err := range messages {
			if err != nil || message.Text == endOfConsole {
				return
			}
			if message.Type == chromedp.ConsoleError || message.IsException() {
				problems = append(problems, fmt.Sprintf("%s (%s)", message, message.URL))
			}
		}
	})
	b.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(b.tab, testkit.Timeout)
		defer cancel()
		if chromedp.Do(ctx, chromedp.Evaluate[chromedp.Void](fmt.Sprintf("console.debug(%q)", endOfConsole))) == nil {
			select {
			case <-drained.Done():
			case <-ctx.Done():
			}
		}
		// A graceful close lets Chromium finish with its profile before that is removed.
		_ = chromedp.Cancel(ctx)
		closeTab()
		watcher.Wait()
		for _, problem := range problems {
			if !slices.ContainsFunc(b.allowed, func(r *regexp.Regexp) bool { return r.MatchString(problem) }) {
				b.t.Errorf("browser console: %s", problem)
			}
		}
	})
}

// Run performs any chromedp action and returns its result.
func Run[T any](b *Browser, action chromedp.Action[T]) T {
	b.t.Helper()
	return attempt(b, "run a browser action", action)
}

// Eval returns the value of a JavaScript expression, waiting for it if it is a promise.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	return attempt(b, "evaluate "+expression, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

func attempt[T any](b *Browser, doing string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, testkit.Timeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", doing, err, b.describePage())
	}
	return result
}

func (b *Browser) describePage() string {
	ctx, cancel := context.WithTimeout(b.tab, testkit.Timeout/10)
	defer cancel()
	page, err := chromedp.Run(ctx, chromedp.Evaluate[string](`location.href + " shows:\n" + document.body.innerText.slice(0, 4000)`))
	if err != nil {
		return "the page cannot be read: " + err.Error()
	}
	return page
}
