package resources

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// FeatureGates are the scheduling behaviors that differ between Kubernetes versions.
type FeatureGates struct {
	// NodeDeclaredFeatures requires a node to declare the features that a pod uses.
	NodeDeclaredFeatures bool
	// RequiredCSIDrivers lets a CSIDriver keep pods off nodes where it is not installed.
	RequiredCSIDrivers bool

	podLevelResize    bool // a pod-level resize in progress counts with the larger value
	resizeByPodTotals bool // a resize compares the pod's totals, not each container
}

// latestMinorVersion is the newest Kubernetes 1.x whose behavior is known.
const latestMinorVersion = 37

// ParseFeatureGates returns the defaults of kubernetesVersion, or of the latest known version if it is "".
func ParseFeatureGates(kubernetesVersion string) (FeatureGates, error) {
	minor := uint(latestMinorVersion)
	if kubernetesVersion != "" {
		parsed, err := version.ParseGeneric(kubernetesVersion)
		if err != nil || parsed.Major() != 1 {
			return FeatureGates{}, fmt.Errorf("%q is not a Kubernetes version such as 1.37", kubernetesVersion)
		}
		minor = parsed.Minor()
	}
	return FeatureGates{
		NodeDeclaredFeatures: minor >= 36,
		RequiredCSIDrivers:   minor >= 37,
		podLevelResize:       minor >= 36,
		resizeByPodTotals:    minor >= 37,
	}, nil
}
