package differential

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

func TestCopiesCanBeReached(t *testing.T) {
	checkAll(t, 500, (*generator).scaling, checkScaling)
}

// checkScaling requires that some order of placing copies ends with the number that Copies gives.
func checkScaling(s scaling, counts caseCounts) error {
	cluster, err := newCluster(s.Objects, s.Minor)
	if err != nil {
		return err
	}
	got, err := cluster.Copies(context.Background(), s.Pod, s.Limit)
	if err != nil {
		return err
	}
	if err := checkUnchanged(cluster, s.Objects, newReplacement(s.Pod)); err != nil {
		return err
	}
	search := copySearch{objects: s.Objects, seen: map[string]bool{}, ends: map[int]bool{}, goal: got}
	for i := range s.Limit {
		pod := newReplacement(s.Pod)
		pod.Name = fmt.Sprint("copy", i)
		pod.UID = types.UID(pod.Name)
		search.copies, search.objects = append(search.copies, pod), withNewClaims(search.objects, pod)
	}
	search.cluster, err = newCluster(search.objects, s.Minor)
	if err != nil {
		return err
	}
	if err := search.visit(nil); err != nil {
		return err
	}
	if !search.ends[got] {
		return fmt.Errorf("Copies gives %d, but placing them ends at %v", got, slices.Sorted(maps.Keys(search.ends)))
	}
	counts[fmt.Sprintf("some copies: %t, up to the limit: %t", got > 0, got == s.Limit)]++
	return nil
}

// copySearch tries orders of placing copies where both the plugins and Fits accept them. The other
// tests hold Fits to the plugins, so it only leaves out the listed differences.
type copySearch struct {
	objects binpack.Objects
	cluster *binpack.Cluster
	copies  []*corev1.Pod
	seen    map[string]bool
	ends    map[int]bool // the numbers of copies after which no further one fits
	goal    int
}

func (s *copySearch) visit(path []string) error {
	state := strings.Join(slices.Sorted(slices.Values(path)), " ")
	if s.seen[state] || s.ends[s.goal] {
		return nil
	}
	s.seen[state] = true
	next, err := s.accepting(path)
	if len(next) == 0 {
		s.ends[len(path)] = true
	}
	for _, node := range next {
		mark := s.cluster.Mark()
		err = errors.Join(err, s.cluster.Place(s.copies[len(path)], node), s.visit(append(path, node)), s.cluster.Rollback(mark))
	}
	return err
}

// accepting returns the nodes that take one more copy after those on the path.
func (s *copySearch) accepting(path []string) (nodes []string, err error) {
	if len(path) == len(s.copies) {
		return nil, nil
	}
	ctx, pod := context.Background(), s.copies[len(path)]
	scheduler, err := kubescheduler.New(ctx, s.objects, kubescheduler.Config{})
	if err != nil {
		return nil, err
	}
	defer scheduler.Close()
	for i, node := range path {
		if err := scheduler.Place(ctx, s.copies[i], node); err != nil {
			return nil, err
		}
	}
	for _, node := range s.objects.Nodes {
		filterResult, err := s.cluster.Fits(pod, node.Name)
		if err != nil {
			return nil, err
		}
		if filterResult.OK() && scheduler.Fits(ctx, pod, node.Name) == nil {
			nodes = append(nodes, node.Name)
		}
	}
	return nodes, nil
}
