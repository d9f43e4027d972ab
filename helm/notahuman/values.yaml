# The origin at which the world reaches this deployment, such as https://verify.example. Required.
# It is the issuer of every token and part of every agent's identity, so choose one that you can keep.
publicUrl: ""

image:
  repository: notahuman
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. They are used for the stores' images too.
  pullSecrets: []

# The server's settings (docs/settings.md).
settings:
  # open, or closed to let in no new account but those that you add or admit. Accounts that exist stay.
  signup: open
  # on, or off to sign in only through `oidc`.
  passwords: "on"
  # Whose X-Forwarded-For is believed. These are the private ranges, where an ingress runs. Behind a CDN, add its ranges.
  trustedProxies: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, "fc00::/7"]
  # Rate limits by name (docs/limits.md), such as {verify.site: 6000}.
  limits: {}
  limitScale: 1
  # In seconds.
  challengeTtl: 300
  tokenTtl: 600
  retentionDays: 90
  # Events that may wait in Redis for NATS, at about 500 bytes each.
  maxBacklog: 2000000
  # Private origins that key directories may use. Any stranger can aim a fetch at them.
  outboundAllow: []
  # Private origins that webhooks may use. Any owner can aim a delivery at them.
  webhookAllow: []
  # The resolvers that domains are checked with, such as [10.0.0.2]. By default, the pod's.
  dnsServers: []
  # error, warn, info, or debug for a line for each request.
  log: info

# Listen on IPv6 as well, for a cluster whose pods have IPv6 addresses.
ipv6: false

# More environment variables for notahuman's containers, as in a pod's spec.
extraEnv: []

account:
  # A Secret with `email` and `password`, or with Supabase `email` and `supabaseId`. The account is made if it is absent,
  # and gets that password whenever a management pod starts. Site and Agent resources belong to it.
  existingSecret: ""

# To use a Supabase project's accounts instead of the built-in ones: its URL, and its publishable (anon) key.
supabase:
  url: ""
  key: ""

# Mail confirms addresses, resets passwords and sends invitations (docs/mail.md). Only management gets the Secret.
mail:
  # A Secret with the server's URL, such as smtps://user:password@smtp.example. Without one, no mail is sent.
  existingSecret: ""
  existingSecretKey: url
  # The sender, such as "Example <verify@example.com>".
  from: ""

# Company sign-in by OpenID Connect (docs/company-sign-in.md). Register publicUrl/signin/company/callback there.
oidc:
  issuer: ""
  clientId: ""
  # A Secret with the client's secret, which only management gets. Leave it empty for a public client.
  existingSecret: ""
  existingSecretKey: clientSecret
  # Verified addresses of these domains get an account although sign-up is closed.
  domains: []

keys:
  # A Secret of your own, with the `keys.json` that `notahuman-server keys init` makes. By default, a Job makes one.
  existingSecret: ""
  rotation:
    # Turn this off if something else writes the Secret, or it would undo each rotation.
    enabled: true
    schedule: "17 3 1 * *"

# What the five services have in common. Each can override any of it under `services`.
defaults:
  # Ignored with autoscaling.
  replicas: 2
  # There is no CPU limit, as throttling shows up as latency.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  # Needs the metrics server. Each pod opens up to 10 Postgres connections.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    # Of the CPU request.
    targetCpuPercent: 70
  # Seconds that a stopping pod keeps serving, while the ingress learns that it is going.
  drainSeconds: 10
  podLabels: {}
  podAnnotations: {}
  # These four also place the Jobs, the controller and the test.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

services:
  challenge: {}
  verify: {}
  token: {}
  management: {}
  events: {}

# Each store is one bundled pod with a volume, unless `existingSecret` names a Secret that has an outside one's URL.
postgres:
  existingSecret: ""
  existingSecretKey: url
  # For an outside Postgres: a role with no rights yet, and the entry of existingSecret that has its URL. Challenge,
  # verify and token then use that role, which cannot read accounts or edit the registry. The bundled one has such a role.
  verifierRole: ""
  verifierKey: ""
  # It needs sh, initdb and postgres, and a user with the id 999. A new major version needs a dump and a restore.
  image: postgres:17-bookworm
  maxConnections: 400
  # The size and the class cannot be changed by an upgrade. An empty class is the cluster's default.
  storage: {size: 20Gi, className: ""}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

redis:
  existingSecret: ""
  existingSecretKey: url
  image: redis:7.4-alpine
  # New challenges are refused at 80% of this. Keep the memory limit at twice it, for rewriting the append-only file.
  maxMemory: 1536mb
  storage: {size: 8Gi, className: ""}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 3Gi}
  nodeSelector: {}
  tolerations: []

nats:
  existingSecret: ""
  existingSecretKey: url
  # For a NATS in operator mode: the entry of existingSecret that holds a user's .creds file.
  credsKey: ""
  # Copies of the stream, when it is first made: 3 for an outside JetStream cluster.
  streamReplicas: 1
  image: nats:2.12-alpine
  storage: {size: 8Gi, className: ""}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

# Certificates to trust as well as the public ones, for outside stores, the mail server, the provider of company
# sign-in and the collector. Name a Secret or a ConfigMap.
privateCa:
  secret: ""
  configMap: ""
  key: ca.crt

# Routes the host of publicUrl to the five services. Metrics are never routed.
ingress:
  enabled: true
  # By default, the cluster's default class.
  className: ""
  # URLs hold challenge ids, and for /siteverify may hold a site's secret, so the controller is told not to record them.
  annotations:
    nginx.ingress.kubernetes.io/enable-access-log: "false"
    nginx.ingress.kubernetes.io/enable-opentelemetry: "false"
    traefik.ingress.kubernetes.io/router.observability.accesslogs: "false"
    traefik.ingress.kubernetes.io/router.observability.tracing: "false"
  # The Secret with the host's certificate. Leave it empty if TLS ends in front of the ingress.
  tlsSecret: ""

# The same for the Gateway API.
httpRoute:
  enabled: false
  # Such as [{name: public, namespace: gateways, sectionName: https}].
  parentRefs: []
  annotations: {}

# The stores admit only this release's pods, and call nobody.
networkPolicy:
  enabled: true
  # Peers that may reach the services, besides this release's pods. By default, anyone. Name your ingress here, as any
  # pod that can reach a service can choose the address that its limits are counted against.
  httpFrom: []
  # Peers that may read metrics. By default, any pod in the cluster.
  metricsFrom:
    - namespaceSelector: {}

# Turns Site and Agent resources into registry entries and Secrets. It needs `account.existingSecret`.
controller:
  enabled: false
  # It can read and write every Secret in these, and nothing anywhere else. They must exist.
  namespaces: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}

# Set any other OTEL_* variable in extraEnv.
tracing:
  # An OTLP/HTTP receiver, such as http://collector.monitoring:4318. Empty turns tracing off.
  endpoint: ""
  # The share of requests that are traced, among those that come with no `traceparent`.
  sampleRatio: 0.01

monitoring:
  # A PodMonitor and a PrometheusRule. They need the Prometheus Operator.
  podMonitor: false
  rules: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For those three, such as {release: kube-prometheus-stack}.
  labels: {}
