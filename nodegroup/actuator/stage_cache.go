package actuator

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// stageCache holds the cluster-wide lists that all removals of one stage share. Each list is read from
// the API server on first use, and is nil until then.
type stageCache struct {
	pdbsByNamespace map[string][]*policyv1.PodDisruptionBudget
	// staleNamespaces is the set of namespaces whose PDBs must be listed again.
	staleNamespaces map[string]bool
	nodeNames       instanceIndex
}

// invalidatePDBs marks the PDBs of namespace as stale. Call it for each eviction, so that the next node
// is checked against the disruptions that remain.
func (c *stageCache) invalidatePDBs(namespace string) {
	if len(c.pdbsByNamespace[namespace]) > 0 {
		c.staleNamespaces[namespace] = true
	}
}

// listPDBs returns the PodDisruptionBudgets in the namespaces of pods. The list is never nil, because
// the planner reads nil as "not supplied".
func (s *step) listPDBs(pods []*corev1.Pod) ([]*policyv1.PodDisruptionBudget, error) {
	if s.cache.pdbsByNamespace == nil && len(pods) > 0 {
		if err := s.loadAllPDBs(); err != nil {
			return nil, err
		}
	}
	namespaces := map[string]bool{}
	for _, pod := range pods {
		namespaces[kubeobj.Namespace(&pod.ObjectMeta)] = true
	}
	pdbs := []*policyv1.PodDisruptionBudget{}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		if s.cache.staleNamespaces[namespace] {
			current, err := s.cluster.Budgets(s.ctx, namespace)
			if err != nil {
				return nil, err
			}
			s.cache.pdbsByNamespace[namespace] = current
			delete(s.cache.staleNamespaces, namespace)
		}
		pdbs = append(pdbs, s.cache.pdbsByNamespace[namespace]...)
	}
	return pdbs, nil
}

func (s *step) loadAllPDBs() error {
	pdbs, err := s.cluster.Budgets(s.ctx, metav1.NamespaceAll)
	if err != nil {
		return err
	}
	s.cache.pdbsByNamespace = map[string][]*policyv1.PodDisruptionBudget{}
	s.cache.staleNamespaces = map[string]bool{}
	for _, pdb := range pdbs {
		namespace := kubeobj.Namespace(&pdb.ObjectMeta)
		s.cache.pdbsByNamespace[namespace] = append(s.cache.pdbsByNamespace[namespace], pdb)
	}
	return nil
}

// findNodeName returns the name of the node that instance registered, or "" if there is none.
func (s *step) findNodeName(instance cloud.Instance) (string, error) {
	if s.cache.nodeNames == nil {
		nodes, err := s.cluster.Nodes(s.ctx)
		if err != nil {
			return "", err
		}
		s.cache.nodeNames = instanceIndex{}
		for _, node := range nodes {
			s.cache.nodeNames.add(node.Spec.ProviderID, node.Name, node.Name)
		}
	}
	return s.cache.nodeNames.lookUp(instance.ProviderID, instance.NodeName), nil
}
