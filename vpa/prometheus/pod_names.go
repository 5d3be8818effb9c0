package prometheus

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The API server completes a generateName by truncating it to maxPrefixLength and appending
// suffixLength characters of generatedAlphabet. Template hashes use that alphabet too.
const (
	generatedAlphabet = "bcdfghjklmnpqrstvwxz2456789"
	suffixLength      = 5
	maxPrefixLength   = 58
	// A template hash encodes the digits of a 32-bit number. One in 40,000 is shorter than minHashLength.
	minHashLength, maxHashLength = 6, 10
	// A CronJob names its Jobs by their Unix time, in minutes or, before Kubernetes 1.21, in seconds.
	minTimeLength, maxTimeLength = 8, 10

	digits = "0123456789"
)

// InferWorkload returns the name of the workload that would have generated a pod's name, or the pod's
// name if it has none of these forms:
//
//	web-5d8f7c9b4d-x2x7z    web       Deployment
//	backup-29997120-q7m4k   backup    CronJob
//	agent-x2x7z             agent     DaemonSet, Job or ReplicaSet
//	db-0                    db        StatefulSet
//
// The result is truncated if the pod's name was, which happens at 63 characters.
func InferWorkload(podName string) string {
	if prefix, found := cutSegment(podName, generatedAlphabet, suffixLength, suffixLength); found {
		if name, found := cutSegment(prefix, digits, minTimeLength, maxTimeLength); found {
			return name
		}
		name, _ := cutSegment(prefix, generatedAlphabet, minHashLength, maxHashLength)
		return name
	}
	if len(podName) == maxPrefixLength+suffixLength && consistsOf(podName[maxPrefixLength:], generatedAlphabet) {
		name, _ := cutSegment(podName[:maxPrefixLength], generatedAlphabet+digits, 1, maxHashLength)
		return name
	}
	name, _ := cutSegment(podName, digits, 1, suffixLength)
	return name
}

// cutSegment removes a final hyphen and minLength to maxLength characters of alphabet from name.
func cutSegment(name, alphabet string, minLength, maxLength int) (prefix string, found bool) {
	prefix, segment, found := strings.CutLast(name, "-")
	if !found || prefix == "" || len(segment) < minLength || len(segment) > maxLength || !consistsOf(segment, alphabet) {
		return name, false
	}
	return prefix, true
}

func consistsOf(text, alphabet string) bool { return strings.Trim(text, alphabet) == "" }

func isBuiltInKind(kind string) bool {
	return slices.Contains([]string{"CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"}, kind)
}

// formatPodPattern returns a regular expression for the names that the target gives its pods.
func formatPodPattern(target owner) string {
	deployment := formatGeneratedPattern(target.name, generatedAlphabet, minHashLength, maxHashLength)
	direct := formatGeneratedPattern(target.name, "", 0, 0)
	statefulSet := regexp.QuoteMeta(target.name) + "-[0-9]{1,4}"
	switch target.kind {
	case "Deployment":
		return deployment
	case "CronJob":
		return formatGeneratedPattern(target.name, digits, minTimeLength, maxTimeLength)
	case "StatefulSet":
		return statefulSet
	case "Job":
		// An indexed Job adds the completion index.
		return direct + "|" + formatGeneratedPattern(target.name, digits, 1, suffixLength)
	case "DaemonSet", "ReplicaSet", "ReplicationController":
		return direct
	}
	return deployment + "|" + direct + "|" + statefulSet
}

// formatGeneratedPattern matches name, an infix of minLength to maxLength characters of alphabet and a
// random suffix, joined by hyphens and truncated as the API server does. An empty alphabet means no infix.
func formatGeneratedPattern(name, alphabet string, minLength, maxLength int) string {
	prefix := name + "-"
	suffix := fmt.Sprintf("[%s]{%d}", generatedAlphabet, suffixLength)
	available := maxPrefixLength - len(prefix)
	if available <= 0 || alphabet == "" {
		return regexp.QuoteMeta(prefix[:min(len(prefix), maxPrefixLength)]) + suffix
	}
	infix := fmt.Sprintf("[%s]{%d,%d}-", alphabet, minLength, maxLength)
	if available <= maxLength {
		infix = fmt.Sprintf("(?:%s|[%s]{%d})", infix, alphabet, available)
	}
	return regexp.QuoteMeta(prefix) + infix + suffix
}
