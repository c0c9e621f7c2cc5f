// Adds two kinds that use the rest of the SDK to the example, which lies beside this file in the test.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"strings"
	"sync"
	"time"

	"lectern"
)

type Part struct {
	Size  int
	Label lectern.Input[string] `default:"none"`
}

type Probe struct {
	Act   string `enum:"raise,refuse,echo,write,churn"`
	Parts []Part `json:",omitempty"`
}

func server(method string, path ...any) lectern.Request {
	return lectern.Request{Endpoint: "server", Method: method, Path: path}
}

func (p Probe) CheckDeclaration(*lectern.Subject) error {
	for _, part := range p.Parts {
		if part.Size < 0 {
			return lectern.Invalid("/parts", "too small")
		}
	}
	return nil
}

func (p Probe) Plan(s *lectern.Subject) (*lectern.Change, error) {
	switch p.Act {
	case "raise":
		panic("out of ink")
	case "refuse":
		return nil, &lectern.Problem{Kind: lectern.ProblemInvalid, Message: "not today", Field: "/act", Hint: "try echo"}
	case "echo":
		var parts [][]any
		for _, part := range p.Parts {
			parts = append(parts, []any{part.Size, part.Label})
		}
		return lectern.Between("echo", nil, lectern.Object{"parts": parts}), nil
	case "churn":
		return churn(s)
	}
	put := server("PUT", "probe.json")
	put.Body = lectern.Object{"ink": "blue"}
	outputs := lectern.Object{"seen": lectern.Unknown}
	return lectern.Between("probe", s.Recorded, lectern.Object{"made": true}, put).WithOutputs(outputs), nil
}

// churn keeps the garbage collector busy while replies arrive for goroutines of the lexicon's own.
func churn(s *lectern.Subject) (*lectern.Change, error) {
	var group sync.WaitGroup
	counts := make([]int, 3)
	for i := range counts {
		group.Add(1)
		go func() {
			defer group.Done()
			for range 4 {
				reply, _ := s.Query(server("GET", "big"))
				file, _ := s.ReadFile("data/big")
				counts[i] += strings.Count(reply.Text()+string(file), "x")
			}
		}()
	}
	group.Wait()
	return lectern.Between("churn", nil, lectern.Object{"counts": counts}), nil
}

func (p Probe) Apply(s *lectern.Subject, change *lectern.Change) (lectern.Outcome, error) {
	_, err := s.PerformAll(change)
	err = errors.Join(err, s.Checkpoint(lectern.Object{"made": false}), s.Wait(5*time.Millisecond, "drying"))
	answers := s.QueryAll(server("GET", "probe.json"), server("GET", "absent"))
	var stored struct{ Ink string }
	err = errors.Join(err, answers[0].JSON(&stored), answers[1].Err)
	outputs := lectern.Object{"seen": []any{stored.Ink, answers[1].Status}}
	return lectern.Outcome{Outputs: outputs, Recorded: lectern.Object{"made": true}}, err
}

type Tool struct {
	Act  string                `enum:"fill,spawn,walk,hide,stumble,relay,forward"`
	Text lectern.Input[string] `default:""`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func drain(child lectern.Child) (string, int) {
	return string(must(io.ReadAll(child))), must(child.Wait()).Status
}

func orNil(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (t Tool) Plan(s *lectern.Subject) (*lectern.Change, error) {
	seen, writes := lectern.Object{}, []lectern.Write{}
	hush, file := lectern.Sensitive("hush-hush"), lectern.Sprintf("data/%s", lectern.Sensitive("hush-hush"))
	switch t.Act {
	case "fill":
		put, id := server("PUT", "made", lectern.Unknown), lectern.ReplyField{Effect: 0, Field: "/id"}
		put.Query, put.Body = lectern.Object{"id": lectern.Unknown}, lectern.Object{"id": lectern.Unknown}
		fill := map[string]lectern.ReplyField{"/path/1": id, "/query/id": id, "/body/id": id}
		writes = append(writes, lectern.Command{Name: "mint"}, lectern.Effect{Call: put, Fill: fill})
	case "spawn":
		output, status := drain(must(s.Spawn(lectern.Command{Name: "count"})))
		seen["size"], seen["status"], writes = len(output), status, append(writes, lectern.Command{Name: "mint"})
	case "walk":
		var files [][]any
		for _, it := range must(s.Walk("data", lectern.WalkOptions{Depth: 1, Hash: true})) {
			files = append(files, []any{it.Path, it.Kind, orNil(it.SHA256), orNil(it.LinkTarget)})
		}
		count := func(path string) int { return len(must(s.Walk(path, lectern.WalkOptions{}))) }
		_, err := s.ReadFile("data/absent")
		seen["files"], seen["counts"] = files, []int{count("data"), count("data/absent")}
		seen["absent"] = errors.Is(err, fs.ErrNotExist)
	case "hide":
		call := server("GET", "read", hush)
		call.Query, call.Headers = lectern.Object{"q": hush}, lectern.Object{"Referer": hush}
		seen["status"], seen["same"] = must(s.Query(call)).Status, s.KeyedDigest(hush) == s.KeyedDigest("hush-hush")
		seen["sizes"] = []any{len(must(s.ReadFile(file))), must(s.Walk(file, lectern.WalkOptions{}))[0].Size}
		call.Method, call.Path, call.Body = "PUT", []any{"kept", hush}, hush
		writes = append(writes, call)
		for _, text := range []any{hush, lectern.ProjectPath{Path: file}} {
			slots, inputs := lectern.Object{"word": hush}, lectern.Object{"text": text}
			writes = append(writes, lectern.Command{Name: "copy", Slots: slots, Inputs: inputs})
		}
	case "relay":
		get, put := server("GET", "source"), server("PUT", "form")
		get.Headers = lectern.Object{":access": "read"}
		put.Headers, put.Body = lectern.Object{":body": "form"}, lectern.Object{"a": "b c"}
		fill := map[string]lectern.ReplyField{"/headers/Referer": {Effect: 0, Field: "header:Content-Length"}}
		writes = append(writes, get, lectern.Effect{Call: put, Fill: fill})
	case "stumble":
		writes = append(writes, server("DELETE", "absent", hush))
	case "forward":
		put := server("PUT", "forwarded")
		put.Headers, put.Body = lectern.Object{"Referer": t.Text}, t.Text
		writes = append(writes, put)
	}
	return lectern.Between("tool", nil, seen, writes...).WithOutputs(lectern.Object{"started": lectern.Unknown}), nil
}

func (t Tool) Apply(s *lectern.Subject, change *lectern.Change) (_ lectern.Outcome, err error) {
	var started string
	if t.Act == "spawn" {
		started, _ = drain(must(s.Start(0)))
	} else {
		_, err = s.PerformAll(change)
	}
	return lectern.Outcome{Outputs: lectern.Object{"started": started}}, err
}

func discover(scope *lectern.Subject) (owned []lectern.Owned, err error) {
	var paths []string
	err = must(scope.Query(server("GET", scope.Context.Stack+".json"))).JSON(&paths)
	for _, path := range paths {
		owned = append(owned, lectern.Owned{Kind: "file", Claim: path, Declaration: File{Path: path}})
	}
	return owned, err
}

func convert(scope *lectern.Subject, path string) (any, error) {
	resources := lectern.Object{}
	for _, file := range must(scope.Walk(path, lectern.WalkOptions{})) {
		if file.Kind == "file" {
			content := string(must(scope.ReadFile(fmt.Sprint(path, "/", file.Path))))
			resources[file.Path] = lectern.Object{"kind": "dav.file", "with": File{file.Path, lectern.Known(content)}}
		}
	}
	return lectern.Object{"resources": resources, "notes": []string{"modes are not kept"}}, nil
}

//go:embed access.json
var access string

func init() {
	Lexicon.Kinds["probe"], Lexicon.Kinds["tool"] = lectern.KindOf[Probe]("", nil), lectern.KindOf[Tool]("", nil)
	Lexicon.Discover, Lexicon.Converts, Lexicon.Convert = discover, "a folder", convert
	Lexicon.Format = 2
	maps.Copy(Lexicon.Access, lectern.MustObject(access))
}
