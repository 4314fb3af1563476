//go:build interop && linux

package packaging

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/child"
	"github.com/tracker/tracker/internal/testkit"
)

// tool gives the folder that holds the programs of one of scripts/tool's installs.
func tool(t *testing.T, name string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "../../scripts/tool", name)
	cmd.Stderr = os.Stderr
	return strings.TrimSpace(string(testkit.Must(cmd.Output()))) + "/bin/"
}

// checkFiles runs a command on each of the files in deploy that match a pattern.
func checkFiles(t *testing.T, pattern string, command func(file string) *exec.Cmd) {
	files := testkit.Must(filepath.Glob("../../deploy/" + pattern))
	if len(files) < 2 {
		t.Fatalf("found only %q", files)
	}
	for _, file := range files {
		if output, err := command(file).CombinedOutput(); err != nil || strings.Contains(strings.ToLower(string(output)), "warn") {
			t.Errorf("%s: %v\n%s", file, err, output)
		}
	}
}

func TestDeployComposeFilesAreValid(t *testing.T) {
	compose := tool(t, "docker-compose") + "docker-compose"
	checkFiles(t, "compose*.yaml", func(file string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), compose, "--file", file, "config", "--quiet")
		cmd.Env = []string{"HOME=" + t.TempDir(), "RABBITMQ_PASSWORD=a", "POSTGRES_PASSWORD=b"}
		return cmd
	})
}

// A private API server checks every field, and the restricted Pod Security Standard.
func TestDeployManifestsAreAccepted(t *testing.T) {
	kubernetes, dir, token := tool(t, "kubernetes"), t.TempDir(), rand.Text()
	reserved := testkit.Must(child.ReservePorts(t.Context(), 3))
	t.Cleanup(reserved.Release)
	ports := reserved.Numbers
	kubectl := func(ctx context.Context, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, kubernetes+"kubectl", append([]string{"--server=https://" + child.Loopback(ports[2]),
			"--token=" + token, "--certificate-authority=" + filepath.Join(dir, "apiserver.crt")}, args...)...)
		cmd.Env = []string{"HOME=" + dir}
		return cmd
	}
	start := func(ready func(context.Context) bool, args ...string) {
		group, err := child.Start(t.Context(), child.Command{Args: args, Dir: dir, Env: []string{"PATH=/usr/bin:/bin"}}, ready)
		testkit.OK(t, err)
		t.Cleanup(group.Kill)
	}
	etcd := "http://" + child.Loopback(ports[0])
	start(func(ctx context.Context) bool { return child.Listening(ctx, ports[0]) }, tool(t, "etcd")+"etcd",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://"+child.Loopback(ports[1]))
	testkit.OK(t, os.WriteFile(filepath.Join(dir, "tokens"), []byte(token+",admin,admin,system:masters\n"), 0o600))
	start(func(ctx context.Context) bool { return kubectl(ctx, "get", "--raw=/readyz").Run() == nil }, kubernetes+"kube-apiserver",
		"--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+strconv.Itoa(ports[2]),
		"--endpoint-reconciler-type=none", "--cert-dir=.", "--token-auth-file=tokens", "--anonymous-auth=false", "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=test", "--service-account-key-file=apiserver.key", "--service-account-signing-key-file=apiserver.key")

	testkit.OK(t, kubectl(t.Context(), "create", "namespace", "test").Run(),
		kubectl(t.Context(), "label", "namespace", "test", "pod-security.kubernetes.io/warn=restricted").Run())
	checkFiles(t, "kubernetes*.yaml", func(file string) *exec.Cmd {
		return kubectl(t.Context(), "apply", "--namespace=test", "--dry-run=server", "--validate=strict", "--filename="+file)
	})
}
