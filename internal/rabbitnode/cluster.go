package rabbitnode

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tracker/tracker/internal/child"
)

// Cluster is several nodes of one broker. Any of them may be killed and restarted.
type Cluster struct {
	Nodes []*Node

	// registry owns the epmd through which the nodes find each other, so that it outlives each of them.
	registry *Node
}

// StartCluster boots size nodes, each joining those before it.
func StartCluster(ctx context.Context, size int, options Options) (*Cluster, error) {
	registry, err := prepare(ctx, Options{})
	if err != nil {
		return nil, err
	}
	c := &Cluster{registry: registry}
	if err := c.boot(ctx, size, options); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) boot(ctx context.Context, size int, options Options) error {
	registering := func(ctx context.Context) bool { return child.Listening(ctx, c.registry.ports.epmd) }
	if err := c.registry.run(ctx, registering, "sleep", "2147483647"); err != nil {
		return err
	}
	cookie := rand.Text()
	peers := []string{"cluster_formation.peer_discovery_backend = classic_config"}
	for i := range size {
		n, err := prepare(ctx, options)
		if err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, n)
		peers = append(peers, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s", i+1, n.name()))
		n.ports.epmd, n.options.Config = c.registry.ports.epmd, slices.Concat(options.Config, peers)
		if err := os.WriteFile(n.path(".erlang.cookie"), []byte(cookie), 0o400); err != nil {
			return err
		}
		if err := n.firstBoot(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Stop ends every node and removes its data. It is safe to call twice.
func (c *Cluster) Stop() (err error) {
	for _, n := range c.Nodes {
		err = errors.Join(err, n.Stop())
	}
	return errors.Join(err, c.registry.Stop())
}
