package undo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/internal/undo"
)

func TestRollbackTo_RevertsNewestFirst(t *testing.T) {
	var log undo.Log
	count := 1
	log.Set(&count, 2)
	savepoint := log.Savepoint()
	log.Set(&count, 3)
	log.Set(&count, 4)
	assert.Equal(t, 4, count)

	log.RollbackTo(savepoint)
	assert.Equal(t, 2, count)
	assert.Equal(t, savepoint, log.Savepoint())

	log.RollbackTo(0)
	assert.Equal(t, 1, count)
}
