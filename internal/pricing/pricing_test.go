package pricing

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFillPrices(t *testing.T) {
	newType := func(cores int64, price *float64) NodeType { return NodeType{MilliCPU: 1000 * cores, Price: price} }
	for name, test := range map[string]struct {
		nodeTypes []NodeType
		expected  []float64
	}{
		"median unit price": {[]NodeType{newType(1, new(1.0)), newType(2, new(4.0)), newType(1, new(90.0)), newType(50, nil)}, []float64{1, 4, 90, 101}},
		"only free nodes":   {[]NodeType{newType(4, new(0.0)), newType(100, nil)}, []float64{0, 101}},
		"memory and GPUs":   {[]NodeType{newType(1, new(1.0)), {Memory: 100 << 30}, {GPUs: 5}}, []float64{1, 13.13, 101}},
	} {
		assert.InDeltaSlice(t, test.expected, FillPrices(test.nodeTypes), 1e-9, name)
	}
}
