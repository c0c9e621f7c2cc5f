// Package rest makes whole kinds for a JSON API, from a short description of each collection.
package rest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"lectern"
)

// Collection describes the objects of one kind. In a path, {field} is a declared field and {id} is the id that the
// server makes. Key, WriteOnly and every place in a reply may be nested, as in config.url.
type Collection struct {
	// Path lists the objects.
	Path string
	// Key has the declared fields that tell an object from the others in its collection.
	Key []string
	// Item is the path of one object; by default Path with /{id}.
	Item string
	// ID is where a reply holds the server's id; "id" by default if Item needs one.
	ID string
	// Endpoint is "api" by default.
	Endpoint string
	// Create is "POST" to the collection, which is the default, "PUT" to the item, or a method and a path.
	Create string
	// Update is the method that changes an item; "PATCH" by default.
	Update string
	// NoUpdate makes every change a replacement.
	NoUpdate bool
	// Whole says that an update resets what it leaves out, so undeclared fields are sent as they are. PUT implies it.
	Whole bool
	// ReadOnly has the fields of a reply that a whole update must not send back.
	ReadOnly []string
	// Probe is a path that answers whenever the endpoint's URL is right. It is read before a 404 is believed.
	Probe string
	// NoGet says that an item cannot be read alone, so it is looked up in the list.
	NoGet bool
	// WriteOnly has the fields that replies leave out. They are compared with a digest of what was last sent.
	WriteOnly []string
	// ReplaceOnly has the fields that only a new object can have another value for.
	ReplaceOnly []string
	// Unordered has the lists whose order the server does not keep.
	Unordered []string
	// Normalise has, by field, a function that both sides pass through before they are compared.
	Normalise map[string]Normaliser
	// ReadAs says, by field, where a reply holds it, if not under the same name.
	ReadAs map[string]string
	// Unset says, by field, what to send once it is no longer declared. Any other field keeps its value.
	Unset lectern.Object
	// Outputs has the fields of the reply to give as outputs, besides the id and the key, each with its meaning.
	Outputs map[string]string
	// Query is that of a list request.
	Query map[string]string
	// Items is where a list reply holds the list.
	Items string
	// Unwrap is where any other reply holds the object.
	Unwrap string
	// Wrap is the name that a request's body holds the object under.
	Wrap string
	// Paging follows the Link header by default.
	Paging  Paging
	Polling *Polling
	// HoldsNoData lets a deletion or a replacement go ahead without --allow-data-loss.
	HoldsNoData bool
}

// Normaliser gets a value as lectern.Plain gives it, and never nil.
type Normaliser func(any) any

// Text is a Normaliser for strings, such as Text(strings.ToLower). It leaves any other value alone.
func Text(normalise func(string) string) Normaliser {
	return func(value any) any {
		if text, ok := value.(string); ok {
			return normalise(text)
		}
		return value
	}
}

type pagingStyle int

const (
	byLink pagingStyle = iota
	byPage
	byOffset
	byCursor
)

// Paging says how to ask for the rest of a list.
type Paging struct {
	style            pagingStyle
	parameter, field string
	first            int
}

// Links takes the query of the next page's URL from this field of the reply.
func Links(field string) Paging { return Paging{field: field} }

// Pages counts pages in a query parameter from first, until one is empty.
func Pages(parameter string, first int) Paging {
	return Paging{style: byPage, parameter: parameter, first: first}
}

// Offsets counts items in a query parameter, until a page is empty.
func Offsets(parameter string) Paging { return Paging{style: byOffset, parameter: parameter} }

// Cursors passes a field of each reply as a query parameter, until it is empty.
func Cursors(parameter, field string) Paging {
	return Paging{style: byCursor, parameter: parameter, field: field}
}

// Polling waits after a write until Field holds one of Ready, and after a deletion until the object is gone.
type Polling struct {
	Field         string
	Ready, Failed []any
	// Every is two seconds by default.
	Every time.Duration
}

// shape is a description with its defaults filled in, together with its kind's schema.
type shape struct {
	Collection
	properties               lectern.Object
	byID, lists              bool
	createMethod, createPath string
	// scope has the fields that say where an object is, and are no part of it.
	scope, pathFields, bodyFields []string
}

var placeholder = regexp.MustCompile(`\{[^{}/]+\}`)

func placeholders(path string) (names []string) {
	for _, found := range placeholder.FindAllString(path, -1) {
		names = append(names, found[1:len(found)-1])
	}
	return names
}

func setDefault[T comparable](option *T, value T) {
	if *option == *new(T) {
		*option = value
	}
}

func shapeOf(collection Collection, schema lectern.Object) (*shape, error) {
	s := &shape{Collection: collection, properties: asObject(lectern.Document(schema["properties"]))}
	if strings.HasSuffix(s.Path, "/") {
		setDefault(&s.Item, s.Path+"{id}/")
	}
	setDefault(&s.Item, s.Path+"/{id}")
	setDefault(&s.Endpoint, "api")
	setDefault(&s.Create, "POST")
	setDefault(&s.Update, "PATCH")
	if s.byID = slices.Contains(placeholders(s.Item), "id") && !slices.Contains(s.Key, "id"); s.byID {
		setDefault(&s.ID, "id")
	}
	if s.createMethod, s.createPath, _ = strings.Cut(s.Create, " "); s.createMethod == "PUT" {
		setDefault(&s.createPath, s.Item)
	}
	setDefault(&s.createPath, s.Path)
	if collection.Polling != nil {
		polling := *collection.Polling
		setDefault(&polling.Every, 2*time.Second)
		s.Polling = &polling
	}
	s.lists, s.Whole, s.Unset = s.byID || s.NoGet, s.Whole || s.Update == "PUT", asObject(lectern.Document(s.Unset))
	s.scope = placeholders(s.Path + s.createPath)
	s.pathFields = union(s.scope, filter(placeholders(s.Item), func(name string) bool { return !s.byID || name != "id" }))
	s.bodyFields = filter(names(s.properties), func(name string) bool { return !slices.Contains(s.scope, name) })
	return s, s.check()
}

func (s *shape) check() error {
	for _, path := range []string{s.Path, s.Item, s.createPath, cmp.Or(s.Probe, s.Item)} {
		if !strings.HasPrefix(path, "/") || path == "/" || strings.Contains(path, "//") || strings.Contains(path, "?") {
			return fmt.Errorf("the path `%s` must start with `/`, and have no empty segment and no query", path)
		}
	}
	if strings.Contains(s.Probe, "{") {
		return fmt.Errorf("the probe `%s` cannot hold a field", s.Probe)
	}
	options := [][]string{s.ReplaceOnly, s.Unordered, names(s.Normalise), names(s.ReadAs), names(s.Unset)}
	for _, name := range union(append(options, s.pathFields, tops(s.Key), tops(s.WriteOnly))...) {
		if s.properties[name] == nil {
			return fmt.Errorf("the description of `%s` names `%s`, which is no field", s.Path, name)
		}
	}
	if len(s.Key) == 0 || slices.ContainsFunc(s.Key, func(key string) bool { return slices.Contains(s.WriteOnly, key) }) {
		return fmt.Errorf("`%s` needs a key that replies show", s.Path)
	}
	if !s.byID && slices.ContainsFunc(s.Key, func(key string) bool { return !slices.Contains(s.pathFields, key) }) {
		return fmt.Errorf("the path `%s` must hold `{id}` or the key", s.Item)
	}
	return nil
}

func (s *shape) replaces(name string) bool {
	return s.NoUpdate || slices.Contains(s.ReplaceOnly, name) || slices.Contains(s.pathFields, name)
}

// carries says whether a whole update sends back this field of a reply, which the kind lacks.
func (s *shape) carries(name string) bool {
	places := slices.Concat([]string{s.ID}, slices.Collect(maps.Values(s.ReadAs)), s.ReadOnly)
	if s.Polling != nil {
		places = append(places, s.Polling.Field)
	}
	return s.properties[name] == nil && !slices.Contains(tops(places), name)
}

// isMap says whether the user chooses the field's keys, so that one too many is a difference.
func (s *shape) isMap(name string) bool {
	schema := asObject(s.properties[name])
	return schema["additionalProperties"] != nil && schema["additionalProperties"] != false && schema["properties"] == nil
}

func (s *shape) outputs() map[string]string {
	outputs := map[string]string{}
	if s.ID != "" {
		outputs["id"] = "The id that the server gave it."
	}
	for _, key := range s.Key {
		if !strings.Contains(key, ".") {
			outputs[key] = "Its `" + key + "`."
		}
	}
	maps.Copy(outputs, s.Outputs)
	return outputs
}

// rules are exactly the requests that the kind makes.
func (s *shape) rules() (rules []lectern.Object) {
	add := func(access, method, path string) {
		segments := strings.Split(path, "/")
		for i, segment := range segments {
			if placeholder.MatchString(segment) {
				segments[i] = "*"
			}
		}
		rules = append(rules, lectern.Object{"access": access, "methods": []any{method}, "path": strings.Join(segments, "/")})
	}
	if s.lists {
		add("read", "GET", s.Path)
	}
	if !s.NoGet {
		add("read", "GET", s.Item)
	}
	if s.Probe != "" {
		add("read", "GET", s.Probe)
	}
	add("write", s.createMethod, s.createPath)
	if !s.NoUpdate {
		add("write", s.Update, s.Item)
	}
	if add("write", "DELETE", s.Item); !s.HoldsNoData {
		rules[len(rules)-1]["loses_data"] = true
	}
	return rules
}
