// Package lectern is for writing a Lectern lexicon in Go.
//
// A kind of resource is a struct with a Plan method. List the kinds in a Lexicon, and Export it from an init
// function. A kind's methods handle one resource and block as usual: the SDK runs a whole batch in goroutines, and
// sends the calls that they are waiting on to the host in one go.
package lectern

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Planner is a kind's fields. It may also be a DeclarationChecker, a Claimer, a Sourcer, an Applier or an Outputter.
type Planner interface {
	// Plan observes, compares, and spells out every write. The error may be a Hole.
	Plan(*Subject) (*Change, error)
}

// DeclarationChecker refuses what the schema cannot, without a live read, with Invalid.
// It runs under `lectern validate` and before each Plan, but never for a deletion.
type DeclarationChecker interface{ CheckDeclaration(*Subject) error }

// Claimer gives the real-world names that the resource holds. Two holders conflict, and a name passed on is a move.
type Claimer interface {
	Claims(*Subject) ([]string, error)
}

// Sourcer gives the project files and folders that decide the resource besides those it names, for --since.
type Sourcer interface {
	Sources(*Subject) ([]string, error)
}

// Applier replaces the default, which performs the effects in order and reports what the plan expected.
type Applier interface {
	Apply(*Subject, *Change) (Outcome, error)
}

// Outputter gives current outputs. The default gives those of a plan, provided that it has nothing to change.
type Outputter interface{ Outputs(*Subject) (any, error) }

// Kind is a kind of resource. KindOf makes one.
type Kind struct {
	// Manifest is its entry in the manifest.
	Manifest Object
	// Spec reads a declaration. It returns ErrNotKnown while that waits for an upstream.
	Spec func(*Subject) (Planner, error)
	// Access is what it asks for besides the lexicon's own.
	Access Object
}

// KindOf makes a kind of a struct. The manifest has the rest of its entry, such as outputs and paths.
//
// The struct's exported fields are the kind's, named by their json tags or else in snake case. One is optional if it
// is a pointer, or has omitempty, omitzero or a default. These tags add to its schema: doc, default, pattern,
// minimum, maximum, enum (separated by commas), and schema (a JSON object of any keywords).
func KindOf[T any, P interface {
	*T
	Planner
}](description string, manifest Object) Kind {
	requireSignatures(reflect.TypeFor[P]())
	entry := Object{"description": description, "schema": SchemaOf[T]()}
	maps.Copy(entry, manifest)
	return Kind{Manifest: entry, Spec: func(s *Subject) (Planner, error) {
		spec := P(new(T))
		return spec, Decode(s.Desired, spec)
	}}
}

// requireSignatures panics at an optional method with the wrong signature, which would otherwise never be called.
// Each name is a constant, since any other would keep the linker from dropping unused methods.
func requireSignatures(t reflect.Type) {
	require := func(wanted reflect.Type, method reflect.Method, exists bool) {
		if exists && !t.Implements(wanted) {
			panic("the method " + method.Name + " of " + t.Elem().String() + " does not fit " + wanted.String())
		}
	}
	method, exists := t.MethodByName("CheckDeclaration")
	require(reflect.TypeFor[DeclarationChecker](), method, exists)
	method, exists = t.MethodByName("Claims")
	require(reflect.TypeFor[Claimer](), method, exists)
	method, exists = t.MethodByName("Sources")
	require(reflect.TypeFor[Sourcer](), method, exists)
	method, exists = t.MethodByName("Apply")
	require(reflect.TypeFor[Applier](), method, exists)
	method, exists = t.MethodByName("Outputs")
	require(reflect.TypeFor[Outputter](), method, exists)
}

// Kinds are by name.
type Kinds = map[string]Kind

// Owned is a live object that carries this stack's ownership marker.
type Owned struct {
	Kind, Claim string
	// Declaration is enough of one, with Recorded, to plan the object's deletion.
	Declaration, Recorded any
}

// Lexicon gathers kinds and the access that they need.
type Lexicon struct {
	Name, Version, Description string
	Kinds                      Kinds
	// Access is what to ask for, as in wit/manifest.schema.json.
	Access Object
	// Config is the schema of lexicons.NAME.config, from SchemaOf.
	Config Object
	// Discover supports --prune: it lists what the stack owns, in an order safe to delete in.
	Discover func(scope *Subject) ([]Owned, error)
	// Converts says what Convert reads.
	Converts string
	// Convert supports `lectern import`. Its answer follows wit/conversion.schema.json.
	Convert func(scope *Subject, path string) (any, error)
	// Format is the manifest's: 1 by default, or 2 for what an older Lectern does not understand.
	Format int
}

// Manifest follows wit/manifest.schema.json.
func (l *Lexicon) Manifest() Object {
	kinds, access := Object{}, merged(Object{}, Document(l.Access))
	for _, name := range sortedKeys(l.Kinds) {
		kinds[name], access = l.Kinds[name].Manifest, merged(access, Document(l.Kinds[name].Access))
	}
	manifest := Object{
		"format": max(1, l.Format), "name": l.Name, "version": l.Version, "description": l.Description,
		"kinds": kinds, "access": access, "config": l.Config, "discovers": l.Discover != nil,
	}
	if l.Convert != nil {
		manifest["converts"] = l.Converts
	}
	return manifest
}

// merged adds what is missing from objects and lists at any depth. Of two other values, the first stays.
func merged(first, second any) any {
	switch first := first.(type) {
	case nil:
		return second
	case Object:
		more, _ := second.(Object)
		for key, part := range more {
			first[key] = merged(first[key], part)
		}
	case []any:
		more, _ := second.([]any)
		for _, item := range more {
			if !slices.ContainsFunc(first, func(old any) bool { return same(old, item) }) {
				first = append(first, item)
			}
		}
		return first
	}
	return first
}

func (l *Lexicon) spec(s *Subject) (Planner, error) {
	kind, ok := l.Kinds[s.Kind]
	if !ok {
		return nil, Invalid("", "this lexicon has no kind `%s`", s.Kind)
	}
	return kind.Spec(s)
}

// Inspect gives what follows from a declaration and the project's files alone.
func (l *Lexicon) Inspect(s *Subject) (claims, sources []string, err error) {
	spec, err := l.spec(s)
	if errors.Is(err, ErrNotKnown) {
		return nil, nil, nil
	}
	// At other times the host needs the claims even of a declaration that is at fault, to spare what it names.
	if checker, ok := spec.(DeclarationChecker); ok && err == nil && s.Options.Validating {
		err = checker.CheckDeclaration(s)
	}
	if claimer, ok := spec.(Claimer); ok && err == nil {
		claims, err = claimer.Claims(s)
	}
	if sourcer, ok := spec.(Sourcer); ok && err == nil {
		sources, err = sourcer.Sources(s)
	}
	return claims, sources, err
}

// Plan plans one resource with its kind.
func (l *Lexicon) Plan(s *Subject) (*Change, error) {
	spec, err := l.spec(s)
	if errors.Is(err, ErrNotKnown) {
		fields := strings.Join(mapped(marksOf(s.Desired).unknown, spelled), ", ")
		return nil, Hole("not known until an upstream applies: " + fields)
	}
	if checker, ok := spec.(DeclarationChecker); ok && err == nil && !s.IsDeleting() {
		err = checker.CheckDeclaration(s)
	}
	if err != nil {
		return nil, err
	}
	change, err := spec.Plan(s)
	if err != nil {
		return nil, err
	}
	if change == nil {
		return nil, errors.New("the plan of `" + s.Kind + "` returned neither a change nor an error")
	}
	if claimer, ok := spec.(Claimer); ok && len(change.Claims) == 0 {
		change.Claims, err = claimer.Claims(s)
	}
	return change, err
}

// Apply applies one resource's change with its kind.
func (l *Lexicon) Apply(s *Subject, change *Change) (Outcome, error) {
	spec, err := l.spec(s)
	if err != nil {
		return Outcome{}, err
	}
	if applier, ok := spec.(Applier); ok {
		return applier.Apply(s, change)
	}
	_, err = s.PerformAll(change)
	return change.Expected, err
}

// Outputs reads one resource's current outputs with its kind.
func (l *Lexicon) Outputs(s *Subject) (any, error) {
	if spec, err := l.spec(s); err == nil {
		if outputter, ok := spec.(Outputter); ok {
			return outputter.Outputs(s)
		}
	}
	change, err := l.Plan(s)
	switch {
	case errors.As(err, new(Hole)) || err == nil && change.Action != Keep:
		return Unknown, nil
	case err != nil:
		return nil, err
	}
	return change.Expected.Outputs, nil
}
