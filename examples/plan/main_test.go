package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/nodegroup"
)

var update = flag.Bool("update", false, "rewrite the golden files, and the sample in docs/plan.md")

func execute(stdin string, args ...string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	code = cli.Run("plan", args, strings.NewReader(stdin), &out, &errOut, run)
	return out.String(), errOut.String(), code
}

// plan runs the program on YAML objects, with a groups file unless that is empty.
func plan(t *testing.T, groups string, objects ...string) (r report, stderr string, code int) {
	args := []string{"-o", "json", "-cluster", "-"}
	if groups != "" {
		path := filepath.Join(t.TempDir(), "groups.yaml")
		require.NoError(t, os.WriteFile(path, []byte(groups), 0o600))
		args = append(args, "-groups", path)
	}
	stdout, stderr, code := execute("---\n"+strings.Join(objects, "\n---\n"), args...)
	if code == 0 {
		require.NoError(t, json.Unmarshal([]byte(stdout), &r))
	} else {
		assert.Empty(t, stdout)
	}
	return r, stderr, code
}

func grown(r report) map[string]int {
	nodes := map[string]int{}
	for _, node := range r.NewNodes {
		nodes[node.Group]++
	}
	return nodes
}

const room = "allocatable: {cpu: 4, memory: 16Gi, pods: 110}"

func node(name, labels, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, %s}}, spec: {%s}, status: {%s}}", name, labels, spec, room)
}

func pod(name string, cpu int, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {containers: [{name: c, resources: {requests: {cpu: %d}}}], %s}}", name, metadata, cpu, spec)
}

func pods(n, cpu int) []string {
	objects := make([]string, n)
	for i := range objects {
		objects[i] = pod(fmt.Sprint("pod-", i), cpu, "", "")
	}
	return objects
}

const (
	ownedByDaemonSet = "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: logs, controller: true}]"
	emptyGroup       = "[{name: fresh, template: {status: {" + room + "}}}]"
	withClaim        = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"
)

// anyReplica hides which of a workload's identical pods went where.
func anyReplica(text string) string {
	return regexp.MustCompile(`((shop|ml)/\w+)-\d`).ReplaceAllString(text, "$1-N")
}

func TestGolden(t *testing.T) {
	timing := regexp.MustCompile(`(in |"planSeconds": )[\d.e-]+[µm]?s?`)
	for name, args := range map[string][]string{
		"sample.txt":   nil,
		"small.json":   {"-o", "json", "-cluster", "testdata/small.yaml", "-groups", "sample/groups.yaml"},
		"inferred.txt": {"-cluster", "sample/cluster.yaml"},
	} {
		stdout, stderr, code := execute("", args...)
		require.Zero(t, code, stderr)
		if filepath.Ext(name) == ".txt" {
			stdout = stderr + stdout
		}
		got, path := timing.ReplaceAllString(stdout, "${1}0"), filepath.Join("testdata", name)
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, anyReplica(string(want)), anyReplica(got), "go test -update rewrites %s", path)
	}
}

func TestGroupsAreInferredFromLabels(t *testing.T) {
	const placed = ", node.kubernetes.io/instance-type: big, topology.kubernetes.io/zone: z"
	for labels, want := range map[string]map[string]int{
		"eks.amazonaws.com/nodegroup: p" + placed:                                 {"p/big/z": 1},
		"cloud.google.com/gke-nodepool: p" + placed:                               {"p/big/z": 1},
		"kubernetes.azure.com/agentpool: p, agentpool: p" + placed:                {"p/big/z": 1},
		"karpenter.sh/nodepool: p, karpenter.sh/capacity-type: spot" + placed:     {"p/big/z/spot": 1},
		"kops.k8s.io/instancegroup: p":                                            {"p": 1},
		"beta.kubernetes.io/instance-type: big":                                   {"big": 1},
		"topology.kubernetes.io/zone: z":                                          {},
		"node-role.kubernetes.io/control-plane: '', kops.k8s.io/instancegroup: p": {},
		"eks.amazonaws.com/compute-type: fargate" + placed:                        {},
	} {
		r, stderr, _ := plan(t, "", node("one", labels, "unschedulable: true"), pod("web", 1, "", ""))
		assert.Equal(t, want, grown(r), labels)
		assert.Equal(t, len(want) == 0, strings.Contains(stderr, "with -groups"), stderr)
	}
}

func TestTemplateKeepsOnlyWhatTheGroupShares(t *testing.T) {
	const leaving = "unschedulable: true, taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}, " +
		"{key: node.kubernetes.io/unschedulable, effect: NoSchedule}, {key: team, effect: NoSchedule}]"
	const tolerant = "tolerations: [{key: team, operator: Exists}], "
	r, _, _ := plan(t, "",
		node("one", "pool: p, disk: ssd, canary: 'true'", leaving), node("two", "pool: p, disk: ssd", leaving),
		pod("fits", 1, "", tolerant+"nodeSelector: {disk: ssd}"),
		pod("intolerant", 1, "", ""),
		pod("canary", 1, "", tolerant+"nodeSelector: {canary: 'true'}"),
		pod("pinned", 1, "", tolerant+"nodeSelector: {kubernetes.io/hostname: one}"))
	require.Len(t, r.NewNodes, 1)
	assert.Equal(t, []string{"default/fits"}, r.NewNodes[0].Pods)
	assert.Len(t, r.Unplaced, 3)
}

func TestOneNodesTaintIsNotTheGroups(t *testing.T) {
	r, _, _ := plan(t, "", node("a", "pool: p", "taints: [{key: debugging, effect: NoSchedule}]"), node("b", "pool: p", ""),
		pod("full", 4, "", "nodeName: b"), pod("web", 1, "", ""))
	assert.Equal(t, map[string]int{"p": 1}, grown(r))
}

// With one CPU taken, a node holds one pod of two CPUs rather than two.
func TestNewNodesRunWhatEveryMemberRuns(t *testing.T) {
	const pinned = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [one]}]}]}}}"
	daemon := pod("logs-1", 1, ownedByDaemonSet, "nodeName: one, "+pinned)
	daemonSet := "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs, uid: logs}, spec: {template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}}}"
	for name, objects := range map[string][]string{
		"mirror pod":             {pod("proxy-one", 1, "annotations: {kubernetes.io/config.mirror: x}", "nodeName: one")},
		"daemon without its set": {daemon},
		"daemon with its set":    {daemon, daemonSet},
	} {
		objects = append(objects, node("one", "pool: p", "unschedulable: true"))
		r, stderr, _ := plan(t, "", append(objects, pods(2, 2)...)...)
		assert.Equal(t, map[string]int{"p": 2}, grown(r), "%s: %s", name, stderr)
		r, _, _ = plan(t, "", append(objects, pods(1, 3)...)...)
		assert.Equal(t, map[string]int{"p": 1}, grown(r), "%s is counted once", name)
	}
}

func TestSizes(t *testing.T) {
	objects := append(pods(4, 4), node("one", "pool: p", ""))
	r, _, _ := plan(t, "[{name: p, maxSize: 3, hourlyPrice: 0.1, nodeSelector: {pool: p}}]", objects...)
	assert.Len(t, r.OnExisting, 1)
	assert.Len(t, r.NewNodes, 2)
	assert.Len(t, r.Unplaced, 1)
	assert.Equal(t, 0.2, r.AddedHourlyCost)

	r, _, _ = plan(t, "[{name: p, minSize: 9, nodeSelector: {pool: p}}]", objects...)
	assert.Len(t, r.NewNodes, 3, "minSize buys nothing")
}

const replicated = "labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]"

func keptFor(r report) map[string]nodegroup.Reason {
	codes := map[string]nodegroup.Reason{}
	for _, stays := range r.Kept {
		codes[stays.Node] = stays.Code
	}
	return codes
}

func TestRemovals(t *testing.T) {
	const groups = "[{name: p, hourlyPrice: 0.25, nodeSelector: {pool: p}}]"
	objects := []string{node("a", "pool: p", ""), node("b", "pool: p", ""), pod("one", 1, replicated, "nodeName: a"), pod("two", 2, replicated, "nodeName: b")}
	r, stderr, _ := plan(t, groups, objects...)
	assert.Equal(t, []removal{{"a", nodegroup.ReasonUnderused, []move{{"default/one", "b"}}}}, r.Removals)
	assert.Equal(t, map[string]nodegroup.Reason{"b": nodegroup.ReasonNeeded}, keptFor(r))
	assert.Equal(t, 0.25, r.SavedHourlyCost)
	assert.Contains(t, stderr, "no PodDisruptionBudget.policy or PersistentVolume objects")

	r, _, _ = plan(t, groups, append(objects, "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {selector: {}}}")...)
	assert.Equal(t, map[string]nodegroup.Reason{"a": nodegroup.ReasonBudgetSpent, "b": nodegroup.ReasonBudgetSpent}, keptFor(r))

	r, _, _ = plan(t, groups, append(objects, pod("pending", 3, "", ""))...)
	assert.Equal(t, map[string]nodegroup.Reason{"a": nodegroup.ReasonNeeded, "b": nodegroup.ReasonNoPlace}, keptFor(r))

	r, _, _ = plan(t, strings.Replace(groups, "name: p,", "name: p, minSize: 2,", 1), objects...)
	assert.Empty(t, r.Removals)
}

func TestANodeThatIsStillStartingIsKept(t *testing.T) {
	young := strings.NewReplacer("name: a,", "name: a, creationTimestamp: '"+time.Now().Format(time.RFC3339)+"',")
	r, stderr, _ := plan(t, "", append(pods(2, 4), young.Replace(node("a", "pool: p", "taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]")))...)
	assert.Equal(t, map[string]nodegroup.Reason{"a": nodegroup.ReasonStarting}, keptFor(r), stderr)
}

func TestConsolidate(t *testing.T) {
	const groups = "[{name: dear, hourlyPrice: 1, nodeSelector: {pool: dear}}, {name: cheap, hourlyPrice: 0.4, template: {status: {" + room + "}}}]"
	path := filepath.Join(t.TempDir(), "groups.yaml")
	require.NoError(t, os.WriteFile(path, []byte(groups), 0o600))
	objects := []string{node("a", "pool: dear", ""), pod("one", 3, replicated, "nodeName: a")}
	r, _, _ := plan(t, groups, objects...)
	assert.Equal(t, map[string]nodegroup.Reason{"a": nodegroup.ReasonUtilized}, keptFor(r))

	stdout, stderr, _ := execute("---\n"+strings.Join(objects, "\n---\n"), "-cluster", "-", "-groups", path, "-consolidate", "-o", "json")
	require.NoError(t, json.Unmarshal([]byte(stdout), &r), stderr)
	assert.Equal(t, []newNode{{"cheap-new-1", "cheap", []string{}, "a"}}, r.NewNodes)
	assert.Equal(t, []removal{{"a", nodegroup.ReasonConsolidated, []move{{"default/one", "cheap-new-1"}}}}, r.Removals)
	assert.Equal(t, [2]float64{0.4, 1}, [2]float64{r.AddedHourlyCost, r.SavedHourlyCost})
}

func TestPodsThatWillNeverRunAreNotPending(t *testing.T) {
	failed := strings.Replace(pod("failed", 1, "", ""), "kind: Pod", "kind: Pod, status: {phase: Failed}", 1)
	r, _, code := plan(t, emptyGroup, failed, pod("deleted", 1, "deletionTimestamp: '2026-01-01T00:00:00Z'", ""))
	require.Zero(t, code)
	assert.Empty(t, r.NewNodes)
	assert.Empty(t, r.Unplaced)
}

func TestKindsThatWereLeftOut(t *testing.T) {
	one, web, db := node("one", "", ""), pod("web", 1, "", ""), pod("db", 1, "", withClaim)
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: disk}, status: {phase: Bound}}"
	volume := "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {csi: {driver: d, volumeHandle: h}}}"
	daemonSet := func(spec, status string) string {
		return "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs}, spec: {template: {spec: {" + spec + "}}}, status: {" + status + "}}"
	}
	for want, objects := range map[string][]string{
		"no Pod objects":           {"{apiVersion: v1, kind: List, items: []}"},
		"no running Pod":           {one, web, daemonSet("", "currentNumberScheduled: 1")},
		"no Node":                  {web, pod("running", 1, "", "nodeName: one")},
		"no DaemonSet":             {one, web, pod("logs-1", 1, ownedByDaemonSet, "nodeName: one")},
		"no RuntimeClass":          {web, daemonSet("runtimeClassName: kata", "")},
		"no LimitRange":            {pod("web", 1, "annotations: {kubernetes.io/limit-ranger: set}", ""), daemonSet("", "")},
		"no PersistentVolumeClaim": {one, db, pod("running", 1, "", "nodeName: one, "+withClaim)},
		"no PersistentVolume ":     {db, claim},
		"no CSINode":               {db, claim, volume, strings.Replace(one, "labels:", "annotations: {csi.volume.kubernetes.io/nodeid: x}, labels:", 1)},
		"no CSIDriver":             {db, claim, volume, "{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: c}}"},
		"no VolumeAttachment":      {db, claim, volume, strings.Replace(one, "status: {", "status: {volumesAttached: [{name: kubernetes.io/csi/d^h}], ", 1)},
	} {
		_, stderr, code := plan(t, emptyGroup, objects...)
		assert.Equal(t, 2, code, want)
		assert.Contains(t, stderr, "plan: standard input: "+want)
		assert.Contains(t, stderr, kubectlGet)
	}

	_, stderr, code := plan(t, emptyGroup, one, web, pod("logs-1", 1, ownedByDaemonSet, "nodeName: one"), "{apiVersion: apps/v1, kind: DaemonSetList, items: []}")
	assert.Zero(t, code, "an empty typed list says that there are none: %s", stderr)

	waiting := pod("logs-1", 1, ownedByDaemonSet, "")
	_, stderr, code = plan(t, emptyGroup, one, web, waiting, daemonSet("", "currentNumberScheduled: 1"))
	assert.Zero(t, code, "the DaemonSet's one pod is pending: %s", stderr)
	_, stderr, _ = plan(t, emptyGroup, one, web, waiting, daemonSet("", "currentNumberScheduled: 2"))
	assert.Contains(t, stderr, "no running Pod")

	r, stderr, code := plan(t, emptyGroup, web, db)
	require.Zero(t, code, "the claim may really not exist")
	assert.Len(t, r.NewNodes, 1)
	require.Len(t, r.Unplaced, 1)
	assert.Contains(t, r.Unplaced[0].Reason, "claim data")
	assert.Contains(t, stderr, "PersistentVolumeClaim")
	assert.Contains(t, stderr, kubectlGet)
}

func TestBadInputNamesFileObjectAndCause(t *testing.T) {
	web := pod("web", 1, "", "")
	for _, test := range []struct{ groups, object, want string }{
		{"[{name: a, maxsize: 1}]", web, `groups.yaml: group 1 \("a"\): unknown field "maxsize"`},
		{"[{name: a, nodeSelector: {pool: a}}]", web, `groups.yaml: group "a": template: missing`},
		{"[{name: a, template: {status: {allocatable: {cpu: -1, memory: 1, pods: 1}}}}]", web, `groups.yaml: .*"a".*cpu`},
		{"", strings.Replace(web, "cpu: 1", "cpu: lots", 1), `standard input: .*web.*quantit`},
		{"", pod("web", -1, "", ""), `standard input: .*web.*cpu`},
	} {
		_, stderr, code := plan(t, test.groups, test.object)
		assert.Equal(t, 2, code, test.want)
		assert.Regexp(t, test.want, stderr)
	}
	_, stderr, code := execute("", "-kubernetes-version", "latest")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, `"latest" for flag -kubernetes-version`)
}

func TestLongTablesAreSummarized(t *testing.T) {
	objects := append(pods(120, 1), node("one", "pool: p", "unschedulable: true"))
	stdout, _, _ := execute("---\n"+strings.Join(objects, "\n---\n"), "-cluster", "-")
	assert.Regexp(t, `\np +\+30 +120`, stdout)
	assert.Contains(t, stdout, "and 18 more nodes with 72 pods")
	assert.Less(t, strings.Count(stdout, "\n"), 25)
}

func TestVersionIsTheNewestKubelets(t *testing.T) {
	running := func(version string) string {
		return strings.Replace(node(version, "", ""), "status: {", "status: {nodeInfo: {kubeletVersion: "+version+"}, ", 1)
	}
	objects := strings.NewReader("---\n" + strings.Join([]string{running("v1.9.0"), running("v1.35.2-eks-1"), running("odd")}, "\n---\n"))
	code := cli.Run("plan", nil, objects, nil, new(strings.Builder), func(p *cli.Program) error {
		d, err := readDump(p, "-")
		require.NoError(t, err)
		assert.Equal(t, "1.35.2", d.newestKubelet())
		return nil
	})
	assert.Zero(t, code)
}

func TestDocsShowTheCommandAndTheSample(t *testing.T) {
	const path = "../../docs/plan.md"
	docs, err := os.ReadFile(path)
	require.NoError(t, err)
	table, _, _ := execute("")
	if *update {
		docs = regexp.MustCompile("(?s)```text\n.*?```").ReplaceAllLiteral(docs, []byte("```text\n"+table+"```"))
		require.NoError(t, os.WriteFile(path, docs, 0o600))
	}
	usage, _, _ := execute("", "-h")
	assert.Contains(t, usage, kubectlGet)
	assert.Contains(t, string(docs), kubectlGet)
	assert.Contains(t, anyReplica(string(docs)), anyReplica(table), "go test -update rewrites the sample in %s", path)
}
