package main

import (
	"fmt"
	"regexp"

	"sigs.k8s.io/yaml"
)

// endless is a quantity such as 1e-999999999, which apimachinery takes hours to parse.
var endless = regexp.MustCompile(`"[\s\pZ\x85]*[+-]?[\d.]*[eE][+-]?\d{5,}[\s\pZ\x85]*"`)

// decode reads users' YAML or JSON, and refuses unknown fields.
func decode[T any](text []byte) (value T, err error) {
	data, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return value, err
	}
	if found := endless.Find(data); found != nil {
		return value, fmt.Errorf("%.20q is not a quantity of a sensible size", found[1:len(found)-1])
	}
	err = yaml.UnmarshalStrict(text, &value)
	return value, err
}
