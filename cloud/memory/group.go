package memory

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/cloud"
)

type group struct {
	spec      GroupSpec
	instances []*instance // oldest first
	requests  []time.Time // when each unit of unfulfilled capacity is due, earliest first
	stock     int
	failure   *cloud.Failure
	version   string
	lastRead  *cloud.Group
}

type instance struct {
	cloud.Instance
	template  *corev1.Node
	registers bool
	initial   bool      // it was added or adopted, and not launched
	due       time.Time // when it runs or, once it is being deleted, when it is gone
}

func (g *group) size() int {
	size := len(g.requests)
	for _, i := range g.instances {
		if i.State != cloud.Deleting {
			size++
		}
	}
	return size
}

func (g *group) view() cloud.Group {
	view := cloud.Group{
		ID: g.spec.ID, MinSize: g.spec.MinSize, MaxSize: g.spec.MaxSize, TargetSize: g.size(),
		Template: g.spec.Template, Zones: g.spec.Zones, HourlyPrice: g.spec.HourlyPrice, Revision: g.spec.Revision,
		Options: g.spec.Options, Surge: g.spec.Surge, Can: g.spec.capabilities(), Frozen: g.spec.Frozen,
		Version: g.version,
	}
	for _, i := range g.instances {
		view.Instances = append(view.Instances, i.Instance)
	}
	if g.failure != nil {
		view.Failures = []cloud.Failure{*g.failure}
	}
	return view
}

func (s GroupSpec) capabilities() cloud.Capabilities {
	return *cmp.Or(s.Can, &cloud.Capabilities{Delete: true, Cancel: true})
}

// bumpVersion makes conditional writes that read the group before now fail.
func (c *Cloud) bumpVersion(g *group) {
	c.versions++
	c.generation++
	g.version = strconv.Itoa(c.versions)
}

func (c *Cloud) requestInstances(g *group, count int, now time.Time) {
	g.requests = append(g.requests, slices.Repeat([]time.Time{now.Add(c.config.LaunchDelay)}, count)...)
}

func (c *Cloud) launch(g *group, at time.Time) *instance {
	c.launched++
	c.generation++
	id := fmt.Sprintf("%s-%d", g.spec.ID, c.launched)
	launched := &instance{
		Instance: cloud.Instance{
			ID: id, ProviderID: "memory://" + id, State: cloud.Creating, Revision: g.spec.Revision, Created: at,
		},
		template:  g.chooseTemplate(),
		registers: !g.spec.NeverRegister,
		due:       at.Add(c.config.BootDelay),
	}
	g.instances = append(g.instances, launched)
	return launched
}

// chooseTemplate returns the template of the group's next instance.
func (g *group) chooseTemplate() *corev1.Node {
	if len(g.spec.Zones) == 0 {
		return g.spec.Template
	}
	countByZone := map[string]int{}
	for _, i := range g.instances {
		if i.State != cloud.Deleting && i.template != nil {
			countByZone[i.template.Labels[corev1.LabelTopologyZone]]++
		}
	}
	zone := slices.MinFunc(g.spec.Zones, func(a, b string) int { return cmp.Compare(countByZone[a], countByZone[b]) })
	template := g.spec.Template.DeepCopy()
	metav1.SetMetaDataLabel(&template.ObjectMeta, corev1.LabelTopologyZone, zone)
	return template
}

func (c *Cloud) terminate(i *instance, now time.Time) {
	if i.State != cloud.Deleting {
		i.State, i.due = cloud.Deleting, now.Add(c.config.DeleteDelay)
	}
}

func (c *Cloud) resize(g *group, size int, now time.Time) {
	c.bumpVersion(g)
	excess := g.size() - size
	if excess <= 0 {
		c.requestInstances(g, -excess, now)
		return
	}
	withdrawn := min(excess, len(g.requests))
	g.requests = g.requests[:len(g.requests)-withdrawn]
	excess -= withdrawn
	for _, i := range g.instances {
		if excess > 0 && i.State != cloud.Deleting {
			c.terminate(i, now)
			excess--
		}
	}
}

// advance launches, boots and removes the instances that are due at now.
func (c *Cloud) advance(now time.Time) {
	for _, g := range c.ordered {
		c.fulfill(g, now)
		for _, i := range g.instances {
			if i.State == cloud.Creating && i.Failure == nil && !i.due.After(now) {
				i.State = cloud.Running
				c.generation++
			}
		}
		instanceCount := len(g.instances)
		g.instances = slices.DeleteFunc(g.instances, func(i *instance) bool {
			return i.State == cloud.Deleting && !i.due.After(now)
		})
		c.generation += uint64(instanceCount - len(g.instances))
	}
}

func (c *Cloud) fulfill(g *group, now time.Time) {
	g.failure = nil
	for len(g.requests) > 0 && !g.requests[0].After(now) {
		due := g.requests[0]
		var failure *cloud.Failure
		if g.stock == 0 {
			failure = &cloud.Failure{Code: cloud.OutOfStock, Message: "no instance is in stock", At: due}
		}
		if failure != nil && !g.spec.FailInstances {
			g.failure = failure
			return
		}
		c.launch(g, due).Failure = failure
		g.requests = g.requests[1:]
		if g.stock > 0 {
			g.stock--
		}
	}
}
