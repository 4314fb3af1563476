package payload

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// Schemas are the Protocol Buffers messages that can be opened. Nil has none. It is safe for concurrent use.
type Schemas struct{ current atomic.Pointer[schemaSet] }

type schemaSet struct {
	types    *dynamicpb.Types
	checksum uint32
}

// DescriptorSet is a file that protoc or buf wrote.
type DescriptorSet struct {
	Name string
	Data []byte
}

// ParseSchemas reads descriptor sets. Sets may share files.
func ParseSchemas(sets ...DescriptorSet) (*Schemas, error) {
	var all descriptorpb.FileDescriptorSet
	var checksum uint32
	for _, file := range sets {
		var set descriptorpb.FileDescriptorSet
		if err := proto.Unmarshal(file.Data, &set); err != nil || len(set.GetFile()) == 0 {
			return nil, fmt.Errorf("%s is not a descriptor set; make one with protoc --include_imports --descriptor_set_out=FILE", file.Name)
		}
		for _, file := range set.GetFile() {
			file.SourceCodeInfo = nil
			if !slices.ContainsFunc(all.File, func(known *descriptorpb.FileDescriptorProto) bool { return proto.Equal(known, file) }) {
				all.File = append(all.File, file)
			}
		}
		checksum = crc32.Update(checksum, crc32.IEEETable, file.Data)
	}
	files, err := protodesc.NewFiles(&all)
	if err != nil {
		return nil, fmt.Errorf("%w; each set needs its imports (protoc --include_imports), and the sets must agree", err)
	}
	s := new(Schemas)
	s.current.Store(&schemaSet{dynamicpb.NewTypes(files), checksum})
	return s, nil
}

// Replace takes another's schemas, for every reader at once.
func (s *Schemas) Replace(with *Schemas) { s.current.Store(with.set()) }

func (s *Schemas) set() *schemaSet {
	if s == nil {
		return nil
	}
	return s.current.Load()
}

// Checksum differs between schemas that differ. It is zero for none.
func (s *Schemas) Checksum() uint32 {
	if set := s.set(); set != nil {
		return set.checksum
	}
	return 0
}

// find takes a full name, or a type URL that ends in one. It returns nil for an unknown one.
func (s *Schemas) find(name string) protoreflect.MessageType {
	if set := s.set(); set != nil && name != "" {
		if found, err := set.types.FindMessageByURL(strings.TrimPrefix(name, ".")); err == nil {
			return found
		}
	}
	return nil
}

// protobufToJSON returns an error along with the JSON if that leaves something out.
func (s *Schemas) protobufToJSON(name string, body []byte) ([]byte, error) {
	set, schema := s.set(), s.find(name)
	if set == nil || schema == nil {
		return nil, fmt.Errorf(`no descriptor set under "protobuf" in the configuration file has its type, %.100q`, name)
	}
	decoded := schema.New()
	// An Any is opened only as JSON is written, out of reach of the recursion limit, and each level copies all the rest.
	resolver := &anyBudget{set.types, len(body), 16 * maxDecoded}
	err := proto.UnmarshalOptions{AllowPartial: true, Resolver: set.types, RecursionLimit: maxDepth}.Unmarshal(body, decoded.Interface())
	var out jsontext.Value
	if err == nil {
		out, err = protojson.MarshalOptions{AllowPartial: true, Resolver: resolver}.Marshal(decoded.Interface())
	}
	// The library varies its spaces on purpose.
	if err != nil || out.Compact() != nil {
		return nil, fmt.Errorf("it does not fit the schema of %s, or is nested too deeply", schema.Descriptor().FullName())
	} else if len(decoded.GetUnknown()) > 0 {
		return out, fmt.Errorf("it has fields that the schema of %s lacks, which are not shown", schema.Descriptor().FullName())
	}
	return out, nil
}

// anyBudget charges each Any the most that it could copy.
type anyBudget struct {
	*dynamicpb.Types
	cost, left int
}

func (b *anyBudget) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if b.left -= b.cost; b.left < 0 {
		return nil, errTooDeep
	}
	return b.Types.FindMessageByURL(url)
}
