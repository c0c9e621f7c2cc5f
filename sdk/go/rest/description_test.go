package rest

import (
	"fmt"
	"strings"
	"testing"

	"lectern"
)

func TestAMistakeInADescriptionIsNamed(t *testing.T) {
	schema, name := lectern.SchemaOf[struct{ Name string }](), []string{"name"}
	for want, collection := range map[string]Collection{
		"must start with `/`":         {Path: "/things//", Key: name},
		"names `org`, which is no":    {Path: "/{org}/things", Key: name},
		"names `nmae`, which is no":   {Path: "/things", Key: name, ReplaceOnly: []string{"nmae"}},
		"needs a key that replies":    {Path: "/things", Key: name, WriteOnly: name},
		"must hold `{id}` or the key": {Path: "/things", Key: name, Item: "/thing"},
		"<nil>":                       {Path: "/things", Key: name},
	} {
		if _, err := shapeOf(collection, schema); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
