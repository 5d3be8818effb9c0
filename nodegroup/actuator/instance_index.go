package actuator

import (
	"cmp"

	"github.com/autoscale/autoscale/cloud"
)

// instanceIndex maps an instance to a string. It identifies the instance by its provider ID, or else
// by its node name.
type instanceIndex map[instanceKey]string

// instanceKey has exactly one field set.
type instanceKey struct{ providerKey, nodeName string }

// add indexes value under providerID and under nodeName. Either may be empty.
func (index instanceIndex) add(providerID, nodeName, value string) {
	index[instanceKey{providerKey: cloud.ProviderKey(providerID)}] = value
	index[instanceKey{nodeName: nodeName}] = value
	delete(index, instanceKey{}) // an empty identifier must match nothing
}

// lookUp returns the value for providerID, or else for nodeName, or else "".
func (index instanceIndex) lookUp(providerID, nodeName string) string {
	return cmp.Or(index[instanceKey{providerKey: cloud.ProviderKey(providerID)}], index[instanceKey{nodeName: nodeName}])
}

// indexGroupIDs maps each instance of groups that is not being deleted to the ID of its group.
func indexGroupIDs(groups []cloud.Group) instanceIndex {
	index := instanceIndex{}
	for _, group := range groups {
		for _, instance := range group.Members() {
			index.add(instance.ProviderID, instance.NodeName, group.ID)
		}
	}
	return index
}
