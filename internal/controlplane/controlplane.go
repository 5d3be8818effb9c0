// Package controlplane starts a real Kubernetes control plane for a test: etcd, kube-apiserver
// with RBAC and, optionally, kube-scheduler and kube-controller-manager. All of them listen on
// loopback only, and are stopped when the test ends.
//
// The binaries are in the directory KUBEBUILDER_ASSETS. If that variable is not set, the test is
// skipped.
package controlplane

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const loopback = "127.0.0.1"

// Config selects the components that run in addition to etcd and kube-apiserver.
type Config struct {
	Scheduler bool
	// Controllers is the --controllers flag of kube-controller-manager, such as "deployment",
	// "replicaset" and "disruption", or "*". If it is empty, that component is not started.
	Controllers []string
}

// Access holds one identity's credentials for the API server, as a rest.Config and as a kubeconfig.
type Access struct {
	// Config has no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of the kubeconfig file.
	Kubeconfig string
}

// Plane is a running control plane. It is safe for concurrent use.
//
// Pods need no service account, and new nodes get no not-ready taint, since the controllers that
// manage those may be disabled.
type Plane struct {
	// Admin is in the group system:masters, as Client is.
	Admin  Access
	Client kubernetes.Interface

	binaryDirectory string
	workDirectory   string
	serverURL       string
	caCertificate   []byte
}

// Start starts the components in config, and returns when the API server is ready.
func Start(t testing.TB, config Config) *Plane {
	t.Helper()
	binaryDirectory := os.Getenv("KUBEBUILDER_ASSETS")
	if binaryDirectory == "" {
		t.Skip("KUBEBUILDER_ASSETS does not name a directory with etcd and kube-apiserver")
	}
	p := &Plane{binaryDirectory: binaryDirectory, workDirectory: t.TempDir()}
	ports := findFreePorts(t, 3)
	etcd, peer := "http://"+loopback+":"+ports[0], "http://"+loopback+":"+ports[1]
	etcdProcess := p.startProcess(t, "etcd",
		"--data-dir="+filepath.Join(p.workDirectory, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	p.waitUntil(t, "the API server", p.checkReady, etcdProcess, p.startAPIServer(t, etcd, ports[2]))

	commonFlags := []string{
		"--kubeconfig=" + p.Admin.Kubeconfig, "--secure-port=0", "--bind-address=" + loopback,
		"--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=1000",
	}
	if config.Scheduler {
		p.startProcess(t, "kube-scheduler", commonFlags...)
	}
	if len(config.Controllers) > 0 {
		p.startProcess(t, "kube-controller-manager", append(commonFlags, "--controllers="+strings.Join(config.Controllers, ","))...)
	}
	return p
}

func (p *Plane) startAPIServer(t testing.TB, etcd, port string) *process {
	certificate, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	require.NoError(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	token := rand.Text()
	p.serverURL, p.caCertificate = "https://"+loopback+":"+port, certificate
	p.Admin = p.newAccess(t, token)
	p.Client, err = kubernetes.NewForConfig(p.Admin.Config)
	require.NoError(t, err)

	signingFile := p.writeFile(t, "signing.key", signingKey)
	return p.startProcess(t, "kube-apiserver",
		"--etcd-servers="+etcd,
		"--bind-address="+loopback, "--secure-port="+port,
		// An Endpoints object may not hold a loopback address.
		"--advertise-address="+loopback, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file="+p.writeFile(t, "server.crt", certificate), "--tls-private-key-file="+p.writeFile(t, "server.key", key),
		"--token-auth-file="+p.writeFile(t, "tokens.csv", fmt.Appendf(nil, "%s,admin,admin,system:masters\n", token)),
		"--authorization-mode=RBAC",
		"--service-account-issuer="+p.serverURL,
		"--service-account-key-file="+signingFile, "--service-account-signing-key-file="+signingFile,
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
}

// ServiceAccount returns credentials for the service account with the given namespace and name, and
// creates it if it does not exist. It has only the permissions that the test grants it.
func (p *Plane) ServiceAccount(t testing.TB, namespace, name string) Access {
	t.Helper()
	accounts := p.Client.CoreV1().ServiceAccounts(cmp.Or(namespace, metav1.NamespaceDefault))
	_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		require.NoError(t, err)
	}
	tokenRequest, err := accounts.CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	return p.newAccess(t, tokenRequest.Status.Token)
}

func (p *Plane) newAccess(t testing.TB, token string) Access {
	const name = "test"
	file := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: p.serverURL, CertificateAuthorityData: p.caCertificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(file, path))
	config := &rest.Config{Host: p.serverURL, BearerToken: token, QPS: -1}
	config.CAData = p.caCertificate
	return Access{Config: config, Kubeconfig: path}
}

func (p *Plane) writeFile(t testing.TB, name string, content []byte) string {
	path := filepath.Join(p.workDirectory, name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}
