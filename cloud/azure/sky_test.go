package azure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azfake "github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	computefake "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9/fake"
	aksfake "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9/fake"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

const (
	testToken = "t0ken-of-the-identity"
	// Azure spells a resource group in another case in the IDs of its VMs.
	setsPath = "/subscriptions/s/resourceGroups/nodes/providers/Microsoft.Compute/"
	vmsPath  = "/subscriptions/s/resourceGroups/NODES/providers/Microsoft.Compute/"
)

type kind string

const (
	uniform      kind = "uniform"
	flexible     kind = "flexible"
	availability kind = "availability set"
	scaleSetPool kind = "scale set pool"
	vmPool       kind = "VM pool"
)

var kinds = []kind{uniform, flexible, availability, scaleSetPool, vmPool}

func (k kind) onAKS() bool    { return k == scaleSetPool || k == vmPool }
func (k kind) numbered() bool { return k == uniform || k == scaleSetPool }

// sky is the state behind the SDK's fake servers, and their transport.
type sky struct {
	mu       sync.Mutex
	kind     kind
	groups   []*skyGroup
	serial   int
	pageSize int
	calls    map[string]int
	sessions []policy.Transporter

	// lateCapacity lowers the capacity as a deletion ends, not as it starts.
	lateCapacity bool
	// lagging hides a deletion from the lists until it ends.
	lagging     bool
	failDeletes bool
	loseReply   bool
	// refuse may answer a call, such as "AgentPoolsClient.Get", in the fake's place.
	refuse func(call string) (status int, body string)
	// leaked are the NICs and disks that outlived their VMs.
	leaked []string
}

type skyGroup struct {
	name, size    string
	tags          map[string]*string
	capacity      int
	etag, image   int
	numbers       int
	vms           []*skyVM
	state         string
	stockOut      bool
	overprovision bool
	editScaleSet  func(*armcompute.VirtualMachineScaleSet)
	editPool      func(*poolSpec)
}

type skyVM struct {
	name, vmID, zone string
	number, image    int
	state            string
	statuses         []string
	doomed           bool
	tiedDisk         bool
	tiedNIC          bool
}

func newSky(k kind) *sky { return &sky{kind: k, pageSize: 50, calls: map[string]int{}} }

func (s *sky) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: testToken, ExpiresOn: time.Now().Add(time.Hour)}, nil
}

// options leave the SDK's retries on, so that a write which the driver let it repeat would show.
func (s *sky) options() *arm.ClientOptions {
	return &arm.ClientOptions{ClientOptions: policy.ClientOptions{
		Transport: s, Retry: policy.RetryOptions{MaxRetries: 2, RetryDelay: -1, MaxRetryDelay: time.Millisecond},
	}}
}

// Do gives each call a fake server of its own. One server tells pagers and pollers apart by their
// path alone, and so would mix up those that run at once.
func (s *sky) Do(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	call, _ := request.Context().Value(runtime.CtxAPINameKey{}).(string)
	if strings.HasSuffix(request.URL.Path, "/get/fake/status") {
		call = "poll"
	}
	s.calls[call]++
	if s.refuse != nil {
		if status, body := s.refuse(call); status != 0 {
			return &http.Response{
				StatusCode: status, Request: request, Body: io.NopCloser(strings.NewReader(body)),
				Header: http.Header{"Retry-After": {"9"}},
			}, nil
		}
	}

	session, err := strconv.Atoi(request.URL.Query().Get("session"))
	if err != nil {
		session = len(s.sessions)
		request.URL.RawQuery += fmt.Sprint("&session=", session)
		var server policy.Transporter = computefake.NewServerFactoryTransport(s.computeServers())
		if strings.Contains(request.URL.Path, "Microsoft.ContainerService") {
			server = aksfake.NewServerFactoryTransport(s.aksServers())
		}
		s.sessions = append(s.sessions, server)
	}
	// The fake runs its handler in a goroutine, which must not outlast the lock.
	reply, err := s.sessions[session].Do(request.WithContext(context.WithoutCancel(request.Context())))
	if s.loseReply && resizes(call) {
		s.loseReply = false
		return nil, errors.New("connection reset")
	}
	return reply, err
}

func resizes(call string) bool {
	return strings.Contains(call, ".Begin") && call != "VirtualMachinesClient.BeginUpdate"
}

func (s *sky) resizeCalls() int {
	total := 0
	for call, count := range s.calls {
		if resizes(call) {
			total += count
		}
	}
	return total
}

func (s *sky) id(g *skyGroup) string {
	if s.kind == availability {
		return availabilitySetPrefix + g.name
	}
	return g.name
}

func (s *sky) find(id string) *skyGroup {
	name := strings.TrimPrefix(id, availabilitySetPrefix)
	if i := slices.IndexFunc(s.groups, func(g *skyGroup) bool { return strings.EqualFold(g.name, name) }); i >= 0 {
		return s.groups[i]
	}
	return nil
}

func (s *sky) add(minSize, maxSize, size int) *skyGroup {
	g := &skyGroup{name: fmt.Sprint("pool", len(s.groups)), size: "Standard_D4s_v5", state: "Succeeded", tags: map[string]*string{
		"cluster-autoscaler-enabled": new("true"), "cluster-autoscaler-name": new("prod"),
		"min": new(strconv.Itoa(minSize)), "max": new(strconv.Itoa(maxSize)),
	}}
	s.groups = append(s.groups, g)
	s.resize(g, size)
	s.settleGroup(g)
	return g
}

// resize ends the oldest VMs of a group that is too large, as Azure might.
func (s *sky) resize(g *skyGroup, capacity int) {
	g.capacity, g.state = capacity, "Updating"
	g.etag++
	counted := sliceutil.Filter(g.vms, func(v *skyVM) bool { return !v.doomed || s.lateCapacity })
	g.vms = g.vms[max(len(counted)-capacity, 0):]
	for range capacity - len(counted) {
		s.launch(g, fmt.Sprintf("%s-%d", g.name, g.numbers))
	}
}

func (s *sky) launch(g *skyGroup, name string) {
	s.serial++
	g.vms = append(g.vms, &skyVM{name: name, number: g.numbers, vmID: fmt.Sprint("uuid", s.serial), image: g.image, state: "Creating"})
	g.numbers++
}

// remove refuses the whole batch unless every handle is a VM's, and otherwise returns the operation.
func remove[T any](s *sky, g *skyGroup, handles []*string, handle func(*skyVM) string) (op azfake.PollerResponder[T], refusal azfake.ErrorResponder) {
	var victims []*skyVM
	for _, wanted := range values(handles) {
		i := slices.IndexFunc(g.vms, func(v *skyVM) bool { return handle(v) == wanted })
		if i < 0 {
			return op, refused(http.StatusBadRequest, "InvalidParameter")
		}
		victims = append(victims, g.vms[i])
	}
	op.AddNonTerminalResponse(http.StatusAccepted, nil)
	if s.failDeletes {
		op.AddNonTerminalResponse(http.StatusAccepted, nil)
		op.SetTerminalError(http.StatusConflict, "OperationPreempted")
		return op, refusal
	}
	for _, v := range victims {
		if !v.doomed && !s.lateCapacity {
			g.capacity--
		}
		if v.doomed = true; !s.lagging {
			v.state = "Deleting"
		}
	}
	g.state = "Updating"
	g.etag++
	var result T
	op.AddNonTerminalResponse(http.StatusAccepted, nil)
	op.SetTerminalResponse(http.StatusOK, result, nil)
	return op, refusal
}

func (s *sky) settle() {
	for _, g := range s.groups {
		s.settleGroup(g)
	}
}

func (s *sky) settleGroup(g *skyGroup) {
	g.state = "Succeeded"
	g.vms = slices.DeleteFunc(g.vms, func(v *skyVM) bool {
		if v.doomed && s.lateCapacity {
			g.capacity--
			g.etag++
		}
		if v.doomed && !v.tiedDisk {
			s.leaked = append(s.leaked, v.name+"-disk")
		}
		if v.doomed && !v.tiedNIC {
			s.leaked = append(s.leaked, v.name+"-nic")
		}
		return v.doomed
	})
	for _, v := range g.vms {
		switch {
		case v.state == "Creating" && g.stockOut:
			v.state, v.statuses, g.state = "Failed", []string{"ProvisioningState/failed/ZonalAllocationFailed"}, "Failed"
		case v.state == "Creating":
			v.state, v.statuses = "Succeeded", []string{"ProvisioningState/succeeded", "PowerState/running"}
		}
	}
}

func (g *skyGroup) version() *string { return new(fmt.Sprintf(`"%d"`, g.etag)) }

func (g *skyGroup) matches(ifMatch *string) bool { return ifMatch == nil || *ifMatch == *g.version() }

func refused(status int, code string) (refusal azfake.ErrorResponder) {
	refusal.SetResponseError(status, code)
	return refusal
}

func ok[T any](result T) (reply azfake.Responder[T], _ azfake.ErrorResponder) { //nolint:unparam // The fakes take both results.
	reply.SetResponse(http.StatusOK, result, nil)
	return reply, azfake.ErrorResponder{}
}

func accepted[T any]() (op azfake.PollerResponder[T], _ azfake.ErrorResponder) { //nolint:unparam // The fakes take both results.
	op.AddNonTerminalResponse(http.StatusOK, nil)
	return op, azfake.ErrorResponder{}
}

// paged spreads items over pages, each of which is a response whose Value field points to them.
func paged[Page, Item any](s *sky, items []*Item, field func(*Page) *[]*Item) (pager azfake.PagerResponder[Page]) {
	for start := 0; start == 0 || start < len(items); start += s.pageSize {
		var page Page
		*field(&page) = items[start:min(start+s.pageSize, len(items))]
		pager.AddPage(http.StatusOK, page, nil)
	}
	return pager
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
