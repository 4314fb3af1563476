package config

import (
	"fmt"
	"io"
	"os"

	"github.com/tracker/tracker/internal/payload"
)

const maxDescriptorSet = 32 << 20

// DescriptorSets are the Protocol Buffers schemas that open bodies.
type DescriptorSets []DescriptorSet

// DescriptorSet is a file's path and, once it is checked, its bytes. A reload therefore sees a file that has changed.
type DescriptorSet struct {
	Path Path
	Data []byte
}

func (s *DescriptorSet) check() error {
	file, err := os.Open(string(s.Path))
	if err != nil {
		return err
	}
	defer file.Close()
	if s.Data, err = io.ReadAll(io.LimitReader(file, maxDescriptorSet+1)); err == nil && len(s.Data) > maxDescriptorSet {
		return fmt.Errorf("%s is larger than the limit of %d MiB", s.Path, maxDescriptorSet>>20)
	}
	return err
}

func (s *DescriptorSets) check() error {
	_, err := s.Schemas()
	return err
}

// Schemas parses the sets.
func (s *DescriptorSets) Schemas() (*payload.Schemas, error) {
	var sets []payload.DescriptorSet
	for _, set := range *s {
		sets = append(sets, payload.DescriptorSet{Name: string(set.Path), Data: set.Data})
	}
	return payload.ParseSchemas(sets...)
}
