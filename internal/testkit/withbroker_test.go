package testkit_test

import (
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

func TestWithBrokerLeavesNothingBehind(t *testing.T) {
	// The loop ends with its parent, so that the killed case leaves no shell.
	const command = `trap 'exit 7' TERM; echo "at $URL"; while kill -0 $PPID; do sleep 0.1; done`
	endings := map[string]func(*testing.T, *testkit.Process){
		"terminated": func(t *testing.T, p *testkit.Process) {
			if status := p.Terminate(); status != 7 {
				t.Errorf("exit status is %d, want the command's 7", status)
			}
		},
		"killed": func(_ *testing.T, p *testkit.Process) { p.Kill() },
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			p := testkit.StartProcess(t, []string{"TMPDIR=" + dir}, testkit.Build(t, "scripts/with-broker"), "-amqp", "URL", "-postgres", "", "--", "sh", "-c", command)
			connection, err := amqp.Dial(p.WaitForLine(`^at (amqp://.+)$`)[1])
			if err != nil {
				t.Fatal(err)
			}
			end(t, p)
			testkit.Eventually(t, "the broker to go", connection.IsClosed)
			testkit.Eventually(t, "its folder to go", func() bool {
				left, err := os.ReadDir(dir)
				return err == nil && len(left) == 0
			})
		})
	}
}
