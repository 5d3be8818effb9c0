package aws_test

import (
	"encoding/xml"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

type refusal struct {
	status        int
	code, message string
}

func invalid(message string) *refusal { return &refusal{400, "ValidationError", message} }

func (r refusal) write(w http.ResponseWriter) {
	w.WriteHeader(r.status)
	fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", r.code, html.EscapeString(r.message))
}

func (s *server) answer(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	assert.Contains(s.t, r.Header.Get("Authorization"), accessKey)
	w.Header().Set("Date", s.now.Format(http.TimeFormat))
	action := r.FormValue("Action")
	if r.Method == http.MethodGet {
		action = "DescribeNodegroup"
	}
	s.calls[action]++
	var refused *refusal
	if s.before != nil {
		refused = s.before(action)
	}
	var body string
	switch {
	case action == "DescribeNodegroup":
		if body = s.nodegroups[path.Base(r.URL.Path)]; refused != nil {
			w.Header().Set("X-Amzn-ErrorType", refused.code)
			w.WriteHeader(refused.status)
			body = fmt.Sprintf(`{"message":%q}`, refused.message)
		}
	case r.FormValue("Version") == "2011-01-01":
		if refused == nil {
			body, refused = s.autoscaling(action, r.Form)
		}
		if refused != nil {
			refused.write(w)
			return
		}
		body = fmt.Sprintf("<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, body)
	default:
		if refused == nil {
			body, refused = s.ec2(action, r.Form)
		}
		if body = fmt.Sprintf("<%sResponse>%s</%[1]sResponse>", action, body); refused != nil {
			w.WriteHeader(refused.status)
			body = fmt.Sprintf("<Response><Errors><Error><Code>%s</Code></Error></Errors></Response>", refused.code)
		}
	}
	_, _ = io.WriteString(w, body) // The client may have gone.
}

// element spells one of the Auto Scaling SDK's values in the query protocol's XML.
func element(name string, value any) string {
	var out strings.Builder
	writeElement(&out, name, reflect.ValueOf(value))
	return out.String()
}

func writeElement(out *strings.Builder, name string, v reflect.Value) {
	if !v.CanInterface() || v.IsZero() {
		return
	}
	v = reflect.Indirect(v)
	out.WriteString("<" + name + ">")
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		out.WriteString(v.Interface().(time.Time).Format(time.RFC3339))
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			writeElement(out, "member", v.Index(i))
		}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			writeElement(out, field.Name, value)
		}
	default:
		_ = xml.EscapeText(out, fmt.Append(nil, v.Interface())) // A Builder does not fail.
	}
	out.WriteString("</" + name + ">")
}

// values returns a list parameter whose keys are prefix1, prefix2 and so on.
func values(form url.Values, prefix string) (found []string) {
	for form.Has(fmt.Sprint(prefix, len(found)+1)) {
		found = append(found, form.Get(fmt.Sprint(prefix, len(found)+1)))
	}
	return found
}

func (s *server) autoscaling(action string, form url.Values) (string, *refusal) {
	name := form.Get("AutoScalingGroupName")
	switch action {
	case "DescribeAutoScalingGroups":
		return s.describeGroups(form)
	case "DescribeScalingActivities":
		activities := s.find(name).activities
		return element("Activities", activities[:min(len(activities), 100)]), nil
	case "DescribeLaunchConfigurations":
		return element("LaunchConfigurations", []types.LaunchConfiguration{{
			InstanceType:        new("c5.2xlarge"),
			BlockDeviceMappings: []types.BlockDeviceMapping{{DeviceName: new("/dev/sda1"), Ebs: &types.Ebs{VolumeSize: new(int32(50))}}},
		}}), nil
	case "SetDesiredCapacity":
		size, err := strconv.Atoi(form.Get("DesiredCapacity"))
		g := s.find(name)
		if err != nil || size < int(*g.MinSize) || size > int(*g.MaxSize) {
			return "", invalid("New SetDesiredCapacity value is outside the group's limits.")
		}
		g.DesiredCapacity = new(int32(size))
		g.scaleIn()
		return "", nil
	case "TerminateInstanceInAutoScalingGroup":
		return "", s.terminate(form.Get("InstanceId"), form.Get("ShouldDecrementDesiredCapacity") == "true")
	case "SetInstanceProtection":
		ids := values(form, "InstanceIds.member.")
		named := slices.DeleteFunc(s.find(name).live(), func(i *types.Instance) bool {
			return i.LifecycleState != "InService" || !slices.Contains(ids, *i.InstanceId)
		})
		if len(ids) > 50 || len(named) < len(ids) {
			return "", invalid("Too many instances, or one that is not in service.")
		}
		for _, instance := range named {
			instance.ProtectedFromScaleIn = new(form.Get("ProtectedFromScaleIn") == "true")
		}
		return "", nil
	case "SuspendProcesses":
		g := s.find(name)
		g.SuspendedProcesses = append(g.SuspendedProcesses, types.SuspendedProcess{ProcessName: new(form.Get("ScalingProcesses.member.1"))})
		return "", nil
	}
	return "", &refusal{400, "InvalidAction", action}
}

func (s *server) describeGroups(form url.Values) (string, *refusal) {
	names := values(form, "AutoScalingGroupNames.member.")
	var found []types.AutoScalingGroup
	for _, g := range s.groups {
		wanted := names == nil || slices.Contains(names, *g.AutoScalingGroupName)
		for i := 1; form.Get(fmt.Sprintf("Filters.member.%d.Name", i)) == "tag-key"; i++ {
			keys := values(form, fmt.Sprintf("Filters.member.%d.Values.member.", i))
			wanted = wanted && slices.ContainsFunc(g.Tags, func(tag types.TagDescription) bool { return slices.Contains(keys, *tag.Key) })
		}
		if wanted {
			found = append(found, g.AutoScalingGroup)
		}
	}
	start, _ := strconv.Atoi(form.Get("NextToken"))
	size, _ := strconv.Atoi(form.Get("MaxRecords"))
	if size < 1 || size > 100 {
		return "", invalid("MaxRecords is out of range.")
	}
	if end := start + size; end < len(found) {
		return element("AutoScalingGroups", found[start:end]) + element("NextToken", end), nil
	}
	return element("AutoScalingGroups", found[start:]), nil
}

// terminate assumes the worst of what AWS leaves unsaid: a repeat lowers the capacity again.
func (s *server) terminate(id string, decrement bool) *refusal {
	for _, g := range s.groups {
		if i := slices.IndexFunc(g.Instances, func(i types.Instance) bool { return *i.InstanceId == id }); i >= 0 {
			if decrement && *g.DesiredCapacity == *g.MinSize {
				return invalid("Currently, desiredSize equals minSize.")
			}
			if g.Instances[i].LifecycleState = "Terminating"; decrement {
				g.DesiredCapacity = new(*g.DesiredCapacity - 1)
			}
			return nil
		}
	}
	return invalid("Instance Id not found.")
}

// version returns the number that a launch template's version stands for.
func (s *server) version(id, version string) int {
	if version == "$Latest" {
		return len(s.templates[id])
	}
	number, _ := strconv.Atoi(version)
	return max(number, 1)
}

func (s *server) ec2(action string, form url.Values) (string, *refusal) {
	switch action {
	case "DescribeLaunchTemplateVersions":
		id := form.Get("LaunchTemplateId")
		number := s.version(id, form.Get("LaunchTemplateVersion.1"))
		if number > len(s.templates[id]) || number == 0 {
			return "", &refusal{400, "InvalidLaunchTemplateId.NotFound", ""}
		}
		data := s.templates[id][number-1]
		if form.Get("ResolveAlias") == "true" {
			data = strings.ReplaceAll(data, "resolve:ssm:/", "")
		}
		return fmt.Sprintf("<launchTemplateVersionSet><item><launchTemplateId>%s</launchTemplateId><versionNumber>%d</versionNumber>"+
			"<launchTemplateData>%s</launchTemplateData></item></launchTemplateVersionSet>", id, number, data), nil
	case "DescribeInstanceTypes":
		// One a page, which AWS is free to do.
		names := values(form, "Filter.1.Value.")
		found := sliceutil.Filter(instanceTypes, func(t instanceType) bool { return slices.Contains(names, t.name) })
		start, _ := strconv.Atoi(form.Get("NextToken"))
		if len(found) == 0 {
			return "", nil
		} else if start+1 < len(found) {
			return found[start].xml() + element("nextToken", start+1), nil
		}
		return found[start].xml(), nil
	case "DescribeImages":
		if arch, ok := strings.CutPrefix(form.Get("ImageId.1"), "ami-"); ok {
			return "<imagesSet><item><architecture>" + arch + "</architecture><virtualizationType>hvm</virtualizationType></item></imagesSet>", nil
		}
		return "", &refusal{400, "InvalidAMIID.Malformed", ""}
	case "GetInstanceTypesFromInstanceRequirements":
		cpus, _ := strconv.Atoi(form.Get("InstanceRequirements.VCpuCount.Min"))
		memory, _ := strconv.Atoi(form.Get("InstanceRequirements.MemoryMiB.Min"))
		var items string
		for _, t := range instanceTypes {
			if t.cpus >= cpus && t.memoryMiB >= memory && t.arch == form.Get("ArchitectureType.1") {
				items += "<item><instanceType>" + t.name + "</instanceType></item>"
			}
		}
		return "<instanceTypeSet>" + items + "</instanceTypeSet>", nil
	}
	return "", &refusal{400, "InvalidAction", action}
}

type instanceType struct {
	name, arch                             string
	cpus, memoryMiB, interfaces, addresses int
	accelerators                           string
}

var instanceTypes = []instanceType{
	{"m5.large", "x86_64", 2, 8192, 3, 10, ""},
	{"c5.2xlarge", "x86_64", 8, 16384, 4, 15, ""},
	{"r5.xlarge", "x86_64", 4, 32768, 4, 15, ""},
	{"m7g.xlarge", "arm64", 4, 16384, 4, 15, ""},
	{"g5.12xlarge", "x86_64", 48, 196608, 15, 50, "<gpuInfo><gpus><item><manufacturer>NVIDIA</manufacturer><count>4</count></item></gpus></gpuInfo>"},
	{"g4ad.4xlarge", "x86_64", 16, 65536, 3, 10, "<gpuInfo><gpus><item><manufacturer>AMD</manufacturer><count>1</count></item></gpus></gpuInfo>"},
	{"inf2.24xlarge", "x86_64", 96, 393216, 15, 50, "<neuronInfo><neuronDevices><item><count>6</count></item></neuronDevices></neuronInfo>"},
}

func (t instanceType) xml() string {
	return fmt.Sprintf("<instanceTypeSet><item><instanceType>%s</instanceType>"+
		"<processorInfo><supportedArchitectures><item>%s</item></supportedArchitectures></processorInfo>"+
		"<vCpuInfo><defaultVCpus>%d</defaultVCpus></vCpuInfo><memoryInfo><sizeInMiB>%d</sizeInMiB></memoryInfo>"+
		"<networkInfo><maximumNetworkInterfaces>%d</maximumNetworkInterfaces><ipv4AddressesPerInterface>%d</ipv4AddressesPerInterface></networkInfo>"+
		"%s</item></instanceTypeSet>", t.name, t.arch, t.cpus, t.memoryMiB, t.interfaces, t.addresses, t.accelerators)
}
