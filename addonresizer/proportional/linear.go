package proportional

import (
	"math"
	"math/big"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// Linear requests one replica for each CoresPerReplica cores or NodesPerReplica nodes, whichever gives more.
type Linear struct {
	// CoresPerReplica and NodesPerReplica are unused if zero; set at least one. Each
	// stands for the decimal that it prints as, so 21 nodes at 1.4 are exactly 15.
	CoresPerReplica float64 `json:"coresPerReplica"`
	NodesPerReplica float64 `json:"nodesPerReplica"`
	// Min is 1 if nil. Zero lets an empty cluster have no replicas.
	Min *int32 `json:"min"`
	// Max is no limit if zero. It outranks PreventSinglePointFailure.
	Max int32 `json:"max"`
	// PreventSinglePointFailure asks for at least two replicas on two or more nodes.
	PreventSinglePointFailure bool `json:"preventSinglePointFailure"`
}

func (l *Linear) decide(size Size) (Decision, error) {
	if err := l.validate(); err != nil {
		return Decision{}, err
	}
	d := selectLarger(size, divideUp(size.Nodes, l.NodesPerReplica), divideUp(size.Cores, l.CoresPerReplica))
	if l.PreventSinglePointFailure && size.Nodes > 1 && d.Replicas < 2 {
		d.Replicas, d.Reason = 2, ReasonSinglePointOfFailure
	}
	if d.Replicas < l.minimum() {
		d.Replicas, d.Reason = l.minimum(), ReasonMinimum
	}
	if l.Max > 0 && d.Replicas > l.Max {
		d.Replicas, d.Reason = l.Max, ReasonMaximum
	}
	return d, nil
}

func (l *Linear) minimum() int32 {
	if l.Min == nil {
		return 1
	}
	return *l.Min
}

func (l *Linear) validate() error {
	var checker validation.Checker
	checker.NonNegative(nil, "linear.coresPerReplica", l.CoresPerReplica)
	checker.NonNegative(nil, "linear.nodesPerReplica", l.NodesPerReplica)
	if l.CoresPerReplica == 0 && l.NodesPerReplica == 0 {
		checker.Add(field.Required(field.NewPath("linear"), "coresPerReplica or nodesPerReplica"))
	}
	checker.NonNegative(nil, "linear.min", l.minimum())
	if l.Max != 0 && l.Max < l.minimum() {
		checker.Invalid(nil, "linear.max", l.Max, "must be at least min, or 0 for no limit")
	}
	if len(checker.Errors) > 0 {
		return checker.Errors[0]
	}
	return nil
}

// divideUp returns ceil(count/per), or zero if per is unset.
func divideUp(count int64, per float64) int32 {
	if per == 0 {
		return 0
	}
	// Up to three decimals, which is all that people write, needs no big numbers.
	if thousandths := math.Round(per * 1000); thousandths < 1e15 && thousandths/1000 == per {
		return saturate.Int32(saturate.MulDivCeil(count, 1000, int64(thousandths)))
	}
	decimal, _ := new(big.Rat).SetString(strconv.FormatFloat(per, 'e', -1, 64))
	n := new(big.Int).Mul(big.NewInt(-count), decimal.Denom())
	n.Div(n, decimal.Num()).Neg(n)
	if !n.IsInt64() {
		return math.MaxInt32
	}
	return saturate.Int32(n.Int64())
}
