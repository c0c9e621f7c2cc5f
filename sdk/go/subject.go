package lectern

import (
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// Intent says whether a resource is to exist.
type Intent string

const (
	Converge Intent = "converge"
	// Destroy deletes a resource that is still declared.
	Destroy Intent = "destroy"
	// Remove deletes a resource that is no longer declared.
	Remove Intent = "remove"
)

// Context is the run that a resource is part of.
type Context struct {
	Stack, Environment string
	// Lexicon is the name that the project gives this lexicon.
	Lexicon string
	// Config is lexicons.NAME.config, for Decode.
	Config any
}

// Options are a resource's circumstances; wit/options.schema.json explains each.
type Options struct {
	Adopt, Created, DeclarationChanged, Interrupted, Triggered bool
	UpstreamChanging, MachineChanging, LexiconChanging         bool
	// Validating is set under `lectern validate`, where only project files can be read and every secret is unknown.
	Validating, Exporting bool
	Ignore, NestedClaims  []string
	Machine               Machine
	Operation             *Operation
	// Import is what the user asked a conversion for.
	Import Import
	// RecordedVersion is the state_version of Subject.Recorded, or 0 for the first.
	RecordedVersion int
}

// Machine is where a resource lives.
type Machine struct {
	Name        string
	Local, Sudo bool
}

// Operation is what `lectern run` asks for.
type Operation struct {
	Name string
	Args any
}

// Import is what `lectern import` asks for.
type Import struct {
	// Source is "path", "unspecified" or "live".
	Source, Project, Repository, DefaultBranch string
	Declared                                   []string
}

// ProjectFile is an item of Subject.Walk.
type ProjectFile struct {
	// Path is relative to the walked path, and empty for that path itself.
	Path string
	// Kind is "file", "directory" or "symlink".
	Kind               string
	Mode               uint32
	Size               uint64
	SHA256, LinkTarget string
}

// WalkOptions narrow Subject.Walk, or add to it.
type WalkOptions struct {
	// Depth bounds the levels below the path. 0 sets no bound, and a negative one lists only the path itself.
	Depth int
	// Hash asks for each file's SHA-256.
	Hash bool
}

// Child is a running command, whose standard output is read as it comes. Reading it holds up the batch, so mark
// the kind solo.
type Child interface {
	io.Reader
	// Wait waits for the end. The reply's body is the output not yet read.
	Wait() (Reply, error)
}

// Answer is a reply, or why there was none.
type Answer struct {
	Reply
	Err error
}

// Host is the part of a Subject that differs between Lectern and package lecterntest.
type Host interface {
	// QueryAll makes read calls together, and answers in order.
	QueryAll(calls ...Call) []Answer
	// PerformEach has the host carry out approved effects, by position. It sends none after one that fails.
	PerformEach(effects ...int) []Answer
	// Wait sleeps while the batch's other resources go on. It fails when the run is cancelled.
	Wait(duration time.Duration, reason string) error
	// Spawn starts a long read command.
	Spawn(command Command) (Child, error)
	// Start is like Spawn, for an approved effect.
	Start(effect int) (Child, error)
	// Checkpoint durably records what exists so far, such as the id that a create returned.
	Checkpoint(recorded any) error
	// Note reports progress.
	Note(message string)
	// Warn warns the user.
	Warn(message string)

	// Subject's methods of these names take any text.

	ReadFile(path string) (content []byte, exists bool, err error)
	Walk(path string, options WalkOptions) ([]ProjectFile, error)
	KeyedDigest(data []byte) string
}

// Subject is one resource, and everything that can be done on its behalf. Any status or exit code is a reply; an
// error means that there was none.
type Subject struct {
	Address string
	// Kind is without the lexicon's name.
	Kind   string
	Intent Intent
	// Desired is the declaration as a Document, with its marks.
	Desired any
	// Recorded is what the last apply or checkpoint recorded, or nil.
	Recorded any
	Options  Options
	Context  Context
	Host
}

// IsDeleting says whether the resource is to go.
func (s *Subject) IsDeleting() bool { return s.Intent != Converge }

// Ignores says whether lifecycle.ignore covers the field at a pointer.
func (s *Subject) Ignores(pointer string) bool {
	return slices.ContainsFunc(s.Options.Ignore, func(ignored string) bool { return isWithin(pointer, ignored) })
}

func isWithin(pointer, outer string) bool { return strings.HasPrefix(pointer+"/", outer+"/") }

// Query makes a read call.
func (s *Subject) Query(call Call) (Reply, error) {
	answer := s.QueryAll(call)[0]
	return answer.Reply, answer.Err
}

// Perform has the host carry out one approved effect.
func (s *Subject) Perform(effect int) (Reply, error) {
	answer := s.PerformEach(effect)[0]
	return answer.Reply, answer.Err
}

// PerformAll performs a change's effects in order, and fails at the first that does not succeed.
func (s *Subject) PerformAll(change *Change) (replies []Reply, err error) {
	positions := make([]int, len(change.Effects))
	for i := range positions {
		positions[i] = i
	}
	for i, answer := range s.PerformEach(positions...) {
		if answer.Err == nil {
			answer.Err = change.Effects[i].Check(answer.Reply)
		}
		if answer.Err != nil {
			return replies, answer.Err
		}
		replies = append(replies, answer.Reply)
	}
	return replies, nil
}

// ReadFile reads a project file. For one that does not exist, the error is fs.ErrNotExist.
func (s *Subject) ReadFile(path any) ([]byte, error) {
	content, exists, err := s.Host.ReadFile(text(path))
	if err == nil && !exists {
		return nil, fmt.Errorf("%v: %w", path, fs.ErrNotExist)
	}
	return content, err
}

// Walk lists a project path and what may be read under it, sorted. The list is empty if the path does not exist.
func (s *Subject) Walk(path any, options WalkOptions) ([]ProjectFile, error) {
	return s.Host.Walk(text(path), options)
}

// KeyedDigest is what a sensitive string becomes in Recorded. It takes text or bytes.
func (s *Subject) KeyedDigest(data any) string {
	if raw, ok := rawBytes(data); ok && IsKnown(data) {
		return s.Host.KeyedDigest(raw)
	}
	return s.Host.KeyedDigest([]byte(text(data)))
}
