apiVersion: v1
kind: Pod
metadata:
  annotations:
    kubectl.kubernetes.io/restartedAt: "2026-01-01T00:00:00Z"
    prometheus.io/port: "9090"
  creationTimestamp: "2026-01-01T00:00:00Z"
  generateName: APP-5d8f7c9b6-
  labels:
    app.kubernetes.io/name: APP
    pod-template-hash: 5d8f7c9b6
  name: APP-5d8f7c9b6-SERIAL
  namespace: shop
  ownerReferences:
  - apiVersion: apps/v1
    blockOwnerDeletion: true
    controller: true
    kind: ReplicaSet
    name: APP-5d8f7c9b6
    uid: 3c1f0a52-8e1d-4b7a-9a55-APP
  resourceVersion: "SERIAL"
  uid: 7b9e4d10-2f6c-4c3e-8d21-SERIAL
spec:
  containers:
  - args:
    - --listen=:8080
    - --name=APP
    command:
    - /bin/sh
    - -c
    - |
      migrate && exec serve "$@" 2>&1
    env:
    - name: LOG_LEVEL
      value: info
    - name: POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    image: registry.example/shop/APP:1.4.2
    imagePullPolicy: IfNotPresent
    name: main
    ports:
    - containerPort: 8080
      name: http
      protocol: TCP
    readinessProbe:
      failureThreshold: 3
      httpGet:
        path: /ready
        port: http
        scheme: HTTP
      periodSeconds: 10
      successThreshold: 1
      timeoutSeconds: 1
    resources:
      limits:
        memory: 1Gi
      requests:
        cpu: 250m
        memory: 512Mi
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: kube-api-access-SERIAL
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: node-SERIAL
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccountName: APP
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: kube-api-access-SERIAL
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          items:
          - key: ca.crt
            path: ca.crt
          name: kube-root-ca.crt
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: "2026-01-01T00:00:00Z"
    status: "True"
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: "2026-01-01T00:00:00Z"
    status: "True"
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: "2026-01-01T00:00:00Z"
    status: "True"
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://9f2c41d7be0a83566c1e7d40a9b3f8e25d6c07b14a9e3f52c8d1b6SERIAL
    image: registry.example/shop/APP:1.4.2
    lastState: {}
    name: main
    ready: true
    restartCount: 0
    started: true
    state:
      running:
        startedAt: "2026-01-01T00:00:00Z"
  hostIP: 10.0.3.17
  phase: Running
  podIP: 10.244.3.81
  qosClass: Burstable
  startTime: "2026-01-01T00:00:00Z"
