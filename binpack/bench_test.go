package binpack_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

// generatePods generates apps until there are total pods. options returns each app's constraints.
func generatePods(total int, options func(app int) []bt.PodOption) (pods []*corev1.Pod) {
	random := rand.New(rand.NewPCG(1, 1))
	for app := 0; len(pods) < total; app++ {
		cpu := 50 << random.IntN(6)
		requests := fmt.Sprintf("cpu=%dm memory=%dMi", cpu, cpu<<random.IntN(4))
		pods = append(pods, bt.NewReplicas(min(1+random.IntN(30), total-len(pods)), formatAppName(app), requests, options(app)...)...)
	}
	return pods
}

func formatAppName(app int) string { return fmt.Sprint("app", app) }

func generateOffers(families int) (all offers) {
	for family := range families {
		for _, cores := range []int{4, 8, 16, 32} {
			for _, z := range []string{"a", "b", "c"} {
				perCore := 2 << (family % 3)
				price := float64(cores) * (0.04 + 0.003*float64(perCore) + 0.0001*float64(family))
				all = append(all, bt.NewOffer(fmt.Sprintf("f%d-%d-%s", family, cores, z), price, fmt.Sprintf("cpu=%d memory=%dGi", cores, cores*perCore), "zone="+z))
			}
		}
	}
	return all
}

// listBenchmarkInputs returns kinds of input that the side-by-side benchmark does not have.
func listBenchmarkInputs() map[string]func(pods int) packCase {
	plain := func(int) []bt.PodOption { return nil }
	return map[string]func(int) packCase{
		"claims": func(pods int) packCase {
			c := packCase{pods: generatePods(pods, plain), offers: generateOffers(3), objects: binpack.Objects{CSINodes: []*storagev1.CSINode{bt.NewCSINode("old", 25)}}}
			for i, pod := range c.pods {
				bt.AddVolume(&c.objects, pod.Name, string(rune('a'+i%3)))
				bt.WithVolumeClaim(pod.Name)(pod)
			}
			return c
		},
		"namespaces": func(pods int) packCase {
			return packCase{offers: generateOffers(3), pods: generatePods(pods, func(app int) []bt.PodOption {
				return []bt.PodOption{bt.WithLabels("app=web"), bt.WithPodAntiAffinity(bt.NewAffinityTerm("web", hostname)), func(p *corev1.Pod) { p.Namespace = formatAppName(app) }}
			})}
		},
		"affinity": func(pods int) packCase {
			return packCase{offers: generateOffers(3), pods: generatePods(pods, func(app int) []bt.PodOption {
				if app%4 == 0 {
					return []bt.PodOption{bt.WithSpread(zone, 1)}
				}
				return []bt.PodOption{bt.WithPodAffinity(bt.NewAffinityTerm(formatAppName(app-app%4), zone)), bt.WithPodAntiAffinity(bt.NewAffinityTerm(formatAppName(app+1), hostname), bt.NewAffinityTerm(formatAppName(app+5), hostname))}
			})}
		},
		"shared label": func(pods int) packCase {
			return packCase{offers: generateOffers(3), pods: generatePods(pods, func(app int) []bt.PodOption {
				own := "component=server name=" + formatAppName(app)
				return []bt.PodOption{bt.WithLabels(own), bt.WithPodAntiAffinity(corev1.PodAffinityTerm{TopologyKey: hostname, LabelSelector: metav1.SetAsLabelSelector(bt.ParseLabels(own))})}
			})}
		},
		"local disks": func(pods int) packCase {
			c := packCase{pods: generatePods(pods, plain), offers: generateOffers(3)}
			c.objects.StorageClasses = []*storagev1.StorageClass{{Provisioner: bt.CSIDriver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}}
			c.objects.CSIDrivers = []*storagev1.CSIDriver{{ObjectMeta: metav1.ObjectMeta{Name: bt.CSIDriver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}}}
			for i := range pods / 10 {
				disk := fmt.Sprint("disk=", i)
				c.objects.Nodes = append(c.objects.Nodes, bt.NewNode(fmt.Sprint("n", i), "cpu=16 memory=64Gi", disk))
				c.objects.CSIStorageCapacities = append(c.objects.CSIStorageCapacities, &storagev1.CSIStorageCapacity{
					NodeTopology: metav1.SetAsLabelSelector(bt.ParseLabels(disk)), Capacity: resource.NewQuantity(int64(i%200)<<30, resource.BinarySI),
				})
			}
			for i, pod := range c.pods {
				claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}
				claim.Spec.Resources.Requests = bt.ParseResources(fmt.Sprintf("storage=%dGi", 1+i/30%90))
				c.objects.PersistentVolumeClaims = append(c.objects.PersistentVolumeClaims, claim)
				bt.WithVolumeClaim(pod.Name)(pod)
			}
			return c
		},
		"rounds": func(pods int) packCase {
			return packCase{offers: generateOffers(3), config: binpack.Config{Rounds: 3}, pods: generatePods(pods, func(app int) []bt.PodOption {
				return [][]bt.PodOption{nil, {bt.WithSpread(zone, 1)}, {bt.WithPodAntiAffinity(bt.NewAffinityTerm(formatAppName(app), hostname))}}[app%3]
			})}
		},
		"host spread": func(pods int) packCase {
			return packCase{offers: generateOffers(3), pods: generatePods(pods, func(int) []bt.PodOption { return []bt.PodOption{bt.WithSpread(zone, 1), bt.WithSpread(hostname, 2)} })}
		},
		"limited groups": func(pods int) packCase {
			c := packCase{pods: generatePods(pods, plain), offers: generateOffers(42)}
			for i := range c.offers {
				c.offers[i].MaxNodes = new(1 + pods/5000)
			}
			return c
		},
		"priorities": func(pods int) packCase {
			return packCase{
				offers: generateOffers(3), config: binpack.Config{Limits: bt.ParseResources(fmt.Sprintf("cpu=%d", pods/4))},
				pods: generatePods(pods, func(app int) []bt.PodOption { return []bt.PodOption{bt.WithPriority(int32(app % 20))} }),
			}
		},
		"gangs": func(pods int) packCase {
			gangs := binpack.Config{Limits: bt.ParseResources(fmt.Sprintf("cpu=%d", pods/4)), Gang: func(p *corev1.Pod) string { return p.Labels["app"] }}
			return packCase{offers: generateOffers(3), config: gangs, pods: generatePods(pods, plain)}
		},
		"uncached filter": func(pods int) packCase {
			return packCase{offers: generateOffers(3), pods: generatePods(pods, plain), filters: []binpack.Filter{{Check: func(*corev1.Pod, binpack.NodeView) error { return nil }}}}
		},
	}
}

func BenchmarkPack(b *testing.B) {
	for name, build := range listBenchmarkInputs() {
		for _, pods := range []int{200, 10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", name, pods), func(b *testing.B) {
				c := build(pods)
				var packing *binpack.Packing
				b.ReportAllocs()
				for b.Loop() {
					var err error
					packing, err = binpack.Pack(b.Context(), newCluster(b, c.objects, c.filters...), c.pods, c.offers, c.config)
					require.NoError(b, err)
				}
				if packing.LowerBound > 0 {
					b.ReportMetric(100*(packing.Cost/packing.LowerBound-1), "%over-bound")
				}
				b.ReportMetric(float64(len(packing.Unplaced)), "unplaced")
			})
		}
	}
}

func BenchmarkCluster(b *testing.B) {
	pods := generatePods(30_000, func(int) []bt.PodOption { return []bt.PodOption{bt.WithSpread(zone, 1), bt.WithSpread(hostname, 3)} })
	objects := binpack.Objects{Pods: pods}
	for i := range 1000 {
		objects.Nodes = append(objects.Nodes, bt.NewNode(fmt.Sprint("n", i), "cpu=32 memory=128Gi", "zone="+string(rune('a'+i%3))))
	}
	for i, pod := range pods {
		pod.Spec.NodeName = objects.Nodes[i%1000].Name
	}
	cluster := newCluster(b, objects)
	replica := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "new", Labels: pods[0].Labels}, Spec: pods[0].Spec}
	replica.Spec.NodeName = ""
	for name, call := range map[string]func(i int) error{
		"NewCluster": func(int) error { _, err := binpack.NewCluster(objects, binpack.ClusterConfig{}); return err },
		"AddPod":     func(i int) error { return cluster.AddPod(pods[i%len(pods)]) },
		"AddNode":    func(i int) error { return cluster.AddNode(objects.Nodes[i%1000]) },
		"Fits":       func(i int) error { _, err := cluster.Fits(replica, objects.Nodes[i%1000].Name); return err },
		"Copies":     func(int) error { _, err := cluster.Copies(b.Context(), replica, 10_000); return err },
		"Relocate":   func(i int) error { _, err := cluster.Relocate(b.Context(), objects.Nodes[i%1000].Name); return err },
	} {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if err := call(i); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
