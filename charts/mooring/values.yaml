# From here to `debugLevel`, the names are those of Fleet's agent chart. docs/install.md explains the whole.

image:
  # What `make image` builds. Push it to a registry of yours, and name that here.
  repository: localhost/mooring
  # Empty: the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

global:
  cattle:
    # Put in front of image.repository.
    systemDefaultRegistry: ""
    # Names of Secrets in the release's namespace.
    imagePullSecrets: []

# How to register. The Secret of a ClusterRegistrationToken holds these six as a values file.
# A cluster that has registered before needs none of them.
apiServerURL: ""
apiServerCA: ""
token: ""
tokenName: ""
clusterNamespace: ""
systemRegistrationNamespace: cattle-fleet-clusters-system

# Joins the Cluster that has this ID. Empty: the UID of kube-system.
clientID: ""
# Given to the Cluster when it registers, and not later.
labels: {}
# `strict` trusts only apiServerCA for the manager; `system-store` also the image's roots.
agentTLSMode: system-store
garbageCollectionInterval: 15m

proxy: ""
noProxy: 127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,.svc,.cluster.local

fleetAgent:
  nodeSelector: {}
  tolerations: []
  # For a cluster whose network plugin comes in a bundle.
  hostNetwork: false
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  # A deploy that has begun is finished first, and each of its hooks may take 5 minutes. An idle agent stops at once.
  terminationGracePeriodSeconds: 660

agent:
  # One leads, and the others stand by.
  replicas: 1
  reconciler:
    workers:
      bundledeployment: "50"
      drift: "50"

leaderElection:
  leaseDuration: 30s
  renewDeadline: 25s
  retryPeriod: 10s

disableSecurityContext: false
debug: false
debugLevel: 0

# Tells two agents in one cluster apart. The manager uses the Cluster's agentNamespace.
agentScope: ""
checkinInterval: ""
# PEM of a proxy that opens TLS.
proxyCABundle: ""

# For use with no Fleet manager: a Secret in the release's namespace that holds a kubeconfig for the cluster with the
# BundleDeployments. Its context's namespace says where they are, unless mooring.clusterNamespace does.
upstream:
  kubeconfigSecret: ""
  kubeconfigKey: kubeconfig

# Each key becomes a MOORING_* variable, and null leaves the agent's default. See docs/settings.md.
mooring:
  clusterNamespace: null
  leaderElect: null
  logFormat: null
  helm: null
  kustomize: null
  helmProcesses: null
  downstreamQps: null
  upstreamQps: null
  deleteNamespaces: null
  upgradeCrds: null
  remoteBases: null
  tenantHosts: null
  prometheusUrl: null
  prometheusSecret: null
  strict: null
  ignoreRules: null
  healthRules: null
  readiness: null
  offlineLimit: null
  # A size such as 256Mi.
  storeLimit: null
  onFailure: null
  verifyTimeout: null
  soak: null
  pullAhead: null
  test: null
  approval: null
  # For example: {night: {days: mon-fri, start: "23:00", end: "04:00", timeZone: Europe/Oslo}}
  windows: null
  window: null
  downloadWindow: null
  # These two go into the Secret mooring-notify. To bring your own, see `notify`.
  notifyUrl: null
  notifyHmacKey: null
  notifyFormat: null
  notifyEvents: null
  notifyCluster: null
  retention: null
  removalGrace: null
  movedGrace: null
  removalLimit: null
  removalWindow: null
  resyncInterval: null
  versionCheckInterval: null
  minKubeletVersion: null
  nodeUpgradePlan: null
  orphans: null
  orphanInterval: null
  orphanNamespaces: null
  orphanLimit: null
  repairInterval: null
  sourceCheckInterval: null
  stuckAfter: null
  gcInterval: null

# A Secret in the release's namespace with the URL for notifications. Restart the agent after changing its data.
notify:
  secret: ""
  urlKey: url
  # The entry that holds the key to sign with. Empty: nothing is signed.
  hmacKey: ""

# More variables, as in a container's `env`.
extraEnv: []

# From docs/benchmark.md: the agent and two Helm processes. No limit, since Helm's need grows with the chart.
resources:
  requests:
    cpu: 50m
    memory: 112Mi

probes:
  port: 8081
  liveness: true
  # Turn it on only if the manager will never put Fleet's image here. The manager's own bundle leaves probes in
  # place, and Fleet's agent answers none until it leads, so that rollout would never end.
  readiness: false

# Fleet's policy of the same name, which lets the agent out of a namespace that denies by default.
networkPolicy:
  enabled: true

metrics:
  enabled: true
  port: 8080
  service:
    enabled: false
  # These two need the Prometheus operator. The ServiceMonitor brings the Service with it.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    namespace: ""
    labels:
      grafana_dashboard: "1"
