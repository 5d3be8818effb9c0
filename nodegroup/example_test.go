package nodegroup_test

import (
	"context"
	"fmt"
	"log"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

// newObservation returns two empty groups, and five unschedulable pods.
func newObservation() nodegroup.Observation {
	observation := nodegroup.Observation{
		Now: time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC),
		// An empty list says that there are none. A nil one is an error, once it is needed.
		Objects: binpack.Objects{DaemonSets: []*appsv1.DaemonSet{}, PersistentVolumes: []*corev1.PersistentVolume{}},
		Budgets: []*policyv1.PodDisruptionBudget{},
	}
	for _, kind := range []struct {
		id    string
		cores int64
		price float64
	}{{"small", 2, 0.10}, {"large", 8, 0.36}} {
		template, _ := cloud.NewTemplate(cloud.InstanceType{Name: kind.id, CPUs: kind.cores, MemoryBytes: kind.cores << 32}, cloud.NodeSettings{})
		observation.Groups = append(observation.Groups, cloud.Group{ID: kind.id, MaxSize: 10, Template: template, HourlyPrice: &kind.price, Can: cloud.Capabilities{Delete: true}})
	}
	for i := range 5 {
		observation.Objects.Pods = append(observation.Objects.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i)},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("2")}},
			}}},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: "PodScheduled", Status: "False", Reason: "Unschedulable"}}},
		})
	}
	return observation
}

func Example() {
	ctx, observation := context.Background(), newObservation()
	var state nodegroup.State

	planner, err := nodegroup.New(nodegroup.Config{})
	if err != nil {
		log.Fatal(err)
	}
	plan, state, err := planner.Plan(ctx, observation, state)
	if err != nil {
		log.Fatal(err)
	}
	for _, growth := range state.Growths {
		fmt.Printf("grow %s from %d to %d\n", growth.Group, growth.From, growth.To)
	}
	fmt.Printf("$%.2f an hour\n", plan.Packing.Cost)
	// Output:
	// grow large from 0 to 1
	// grow small from 0 to 1
	// $0.46 an hour
}

func Example_scaleDown() {
	observation := newObservation()
	small := &observation.Groups[0]
	node := small.Template.DeepCopy()
	node.Name = "idle"
	small.TargetSize, small.Instances = 1, []cloud.Instance{{ID: "i-1", NodeName: node.Name, State: cloud.Running}}
	observation.Objects.Nodes, observation.Objects.Pods = []*corev1.Node{node}, nil

	planner, _ := nodegroup.New(nodegroup.Config{})
	plan, state, _ := planner.Plan(context.Background(), observation, nodegroup.State{})
	fmt.Println(plan.Shrinks[0].Waits)

	observation.Now = observation.Now.Add(10 * time.Minute)
	plan, _, _ = planner.Plan(context.Background(), observation, state)
	fmt.Println("remove", plan.Removals[0].Instance, "as", plan.Removals[0].Reason)
	// Output:
	// it has not been unneeded for long enough: idle
	// remove i-1 as Empty
}

func ExamplePlanner_Options() {
	ctx, observation := context.Background(), newObservation()
	planner, _ := nodegroup.New(nodegroup.Config{})

	options, _ := planner.Options(ctx, observation, nodegroup.State{})
	for _, option := range options {
		fmt.Println(option.Group, "would add", option.Nodes)
	}
	observation.Chosen = &options[1].Group // or ask a server
	plan, _, _ := planner.Plan(ctx, observation, nodegroup.State{})
	fmt.Println("grow", plan.Growths[0].Group, "to", plan.Growths[0].To)
	// Output:
	// large would add 2
	// small would add 5
	// grow small to 5
}
