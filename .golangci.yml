version: "2"

run:
  relative-path-mode: cfg
  allow-parallel-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/autoscale/autoscale]

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - forbidigo
    - funlen
    - gochecknoglobals
    - gochecknoinits
    - gocognit
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    funlen:
      lines: 80
      statements: 60
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTicker|NewTimer|Local)$
          msg: time is an argument
        - pattern: ^(v1|metav1)\.(Now|NowMicro)$
          msg: time is an argument
        - pattern: ^context\.With(Timeout|Deadline)(Cause)?$
          msg: searches are bounded by a work budget
        - pattern: ^rand\.(Int.*|Uint.*|Float.*|N|Perm|Shuffle|NormFloat64|ExpFloat64|Read|Seed)$
          msg: randomness is injected
        - pattern: ^(fmt\.(Print|Scan).*|print|println)$
          msg: no I/O
        - pattern: ^panic$
          msg: bad input is an error
        - pattern: ^runtime\.(GOMAXPROCS|NumCPU)$
          msg: results do not depend on the machine
    # Which of our packages may import which is tested in internal/repo.
    depguard:
      rules:
        pure:
          files:
            - "${config-path}/{addonresizer,balancer,binpack,hpa,nodegroup,vpa}/**"
            - "!${config-path}/{binpack/kubescheduler,hpa/kube,nodegroup/actuator,nodegroup/kube,vpa/kube,vpa/prometheus}/**"
            - "!$test"
          deny:
            - {pkg: os, desc: no I/O}
            - {pkg: net, desc: no I/O}
            - {pkg: syscall, desc: no I/O}
            - {pkg: io/ioutil, desc: no I/O}
            - {pkg: flag, desc: settings are arguments}
            - {pkg: log, desc: decisions explain themselves}
            - {pkg: crypto/rand, desc: randomness is injected}
            - {pkg: k8s.io/client-go, desc: callers bring the objects}
            - {pkg: k8s.io/kubernetes, desc: only nested modules may require it}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The purity rules bind the library, not programs, peers or tests.
      - path: (^examples/|^internal/(cmdutil/usagefile|peers|release|repo)/|_test\.go$)
        linters: [forbidigo, gochecknoglobals]
      # What talks to a server may use the clock, but still may not print or panic.
      - path: ^(cloud/(aws|azure|cloudtest|clusterapi|externalgrpc|gce|internal|vks)|hpa/kube|nodegroup/(actuator|kube)|vpa/kube|internal/controlplane)/
        linters: [forbidigo]
        text: time is an argument|bounded by a work budget|randomness is injected
      - path: _test\.go$
        linters: [funlen]
