package validation_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/validation"
)

func TestChecker_NamesEveryInvalidField(t *testing.T) {
	var checker validation.Checker
	config := field.NewPath("Config")
	checker.AtLeast(config, "Timeout", -time.Minute, time.Second)
	checker.AtLeast(nil, "Effort", math.NaN(), 0)
	checker.InRange(config, "Fraction", 1.5, 0, 1)
	checker.InRange(config, "Fraction", math.NaN(), 0, 1)
	checker.NonNegative(config, "Price", math.Inf(1))
	checker.NonNegative(config, "Rounds", -1)
	checker.OneOf(config, "Mode", "Of", "On", "Off")

	var messages []string
	for _, err := range checker.Errors {
		messages = append(messages, err.Error())
	}
	assert.Equal(t, []string{
		`Config.Timeout: Invalid value: "-1m0s": must be at least 1s`,
		`Effort: Invalid value: NaN: must be at least 0`,
		`Config.Fraction: Invalid value: 1.5: must be from 0 to 1`,
		`Config.Fraction: Invalid value: NaN: must be from 0 to 1`,
		`Config.Price: Invalid value: +Inf: must be finite and non-negative`,
		`Config.Rounds: Invalid value: -1: must be finite and non-negative`,
		`Config.Mode: Unsupported value: "Of": supported values: "On", "Off"`,
	}, messages)
	assert.ErrorContains(t, checker.Err(), "Config.Rounds")
}

func TestChecker_ValidInputAllocatesNothing(t *testing.T) {
	var err error
	allocations := testing.AllocsPerRun(10, func() {
		var checker validation.Checker
		checker.AtLeast(nil, "Timeout", time.Second, time.Second)
		checker.InRange(nil, "Fraction", 1.0, 0, 1)
		checker.NonNegative(nil, "Price", 0.0)
		checker.OneOf(nil, "Mode", "Off", "On", "Off")
		err = checker.Err()
	})
	assert.NoError(t, err)
	assert.Zero(t, allocations)
}
