//go:build interop

package packaging

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/testkit"
)

const module = "github.com/tracker/tracker"

func TestMain(m *testing.M) { testkit.Main(m) }

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output))
}

// fromGit returns the last commit, and an environment in which Go fetches the module from this
// checkout's git URL into an empty module cache. Files that are not committed are not seen.
func fromGit(t *testing.T) (commit string, env []string) {
	root := run(t, ".", nil, "git", "rev-parse", "--show-toplevel")
	downloaded := filepath.Join(run(t, ".", nil, "go", "env", "GOMODCACHE"), "cache", "download")
	return run(t, ".", nil, "git", "rev-parse", "HEAD"), []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + root + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module, "GIT_ALLOW_PROTOCOL=file",
		"GONOPROXY=" + module, "GOSUMDB=off", "GOPROXY=file://" + downloaded + "," + run(t, ".", nil, "go", "env", "GOPROXY"),
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOWORK=off", "CGO_ENABLED=0",
	}
}

// serves runs a binary in an empty folder, and has it publish a message and serve a page with its files.
func serves(t *testing.T, binary string) {
	t.Chdir(t.TempDir())
	v := testkit.NewVHost(t)
	v.DeclareQueue("orders", nil)
	server := testkit.StartProcess(t, nil, binary, "serve", "--amqp", v.URL, "--listen", "127.0.0.1:0")
	address := server.WaitForLine(`Tracker is listening on http://(\S+)`)[1]
	run(t, ".", nil, binary, "health", "--listen", address)
	caller := testkit.Caller{T: t, Base: "http://" + address, Token: run(t, ".", nil, binary, "token", "create", "test", "--role", "operator")}
	caller.Post("/api/v1/publish", `{"messages":[{"routing_key":"orders","body":"one"}]}`, "Content-Type", "application/json").Want(http.StatusOK)
	v.Collect("orders", 1)
	files := regexp.MustCompile(`"(/static/[^"]+)"`).FindAllStringSubmatch(caller.Get("/").Want(http.StatusOK).Body, -1)
	if len(files) == 0 {
		t.Error("the page refers to no file")
	}
	for _, file := range files {
		caller.Get(file[1]).Want(http.StatusOK)
	}
	if server.Terminate() != 0 || testkit.StartProcess(t, nil, binary, "health", "--listen", address).Wait() != 1 {
		t.Error("the server did not stop cleanly, or is still called healthy")
	}
}

func TestGoInstall(t *testing.T) {
	commit, env := fromGit(t)
	bin := t.TempDir()
	run(t, t.TempDir(), append(env, "GOBIN="+bin), "go", "install", module+"/cmd/tracker@"+commit)
	serves(t, filepath.Join(bin, "tracker"))
}

func TestAnotherModuleImportsThePackage(t *testing.T) {
	commit, env := fromGit(t)
	dir := t.TempDir()
	run(t, ".", nil, "cp", filepath.Join("testdata", "outside.go"), dir)
	run(t, dir, env, "go", "mod", "init", "example.com/outside")
	run(t, dir, env, "go", "get", module+"@"+commit)
	v := testkit.NewVHost(t)
	v.DeclareQueue("orders", nil)
	run(t, dir, env, "go", "run", ".", v.URL)
	if got := v.Collect("orders", 1)[0]; string(got.Body) != "from outside" || got.Headers["x-tracker-id"] == nil {
		t.Errorf("got %q with %v", got.Body, got.Headers)
	}
}

func TestArchive(t *testing.T) {
	dist := t.TempDir()
	// The tests' own flags may ask for the race detector, which a release built without cgo cannot have.
	run(t, ".", []string{"DIST=" + dist, "GOFLAGS="}, "../../scripts/dist", runtime.GOOS+"/"+runtime.GOARCH)
	archive, _, _ := strings.Cut(run(t, dist, nil, "shasum", "-c", "SHA256SUMS"), ": OK")
	if want := "tracker_" + config.Version + "_"; !strings.HasPrefix(archive, want) {
		t.Errorf("the archive is %s, want %s…", archive, want)
	}
	run(t, dist, nil, "tar", "-xzf", archive)
	serves(t, filepath.Join(dist, strings.TrimSuffix(archive, ".tar.gz"), "tracker"))
}
