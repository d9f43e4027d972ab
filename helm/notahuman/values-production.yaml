# An example for production: stores that fail over, closed sign-up, autoscaling and monitoring.
publicUrl: https://verify.example

image:
  repository: registry.example/notahuman

settings:
  signup: closed

account:
  existingSecret: notahuman-account

# smtps://notahuman:…@smtp.example
mail:
  existingSecret: notahuman-mail
  from: Example <verify@example.com>

oidc:
  issuer: https://login.example
  clientId: notahuman
  existingSecret: notahuman-oidc
  domains: [example.com]

# postgres://notahuman:…@postgres.example/notahuman?sslmode=verify-full
postgres:
  existingSecret: notahuman-stores
  existingSecretKey: postgres
  # postgres://notahuman_verifier:…@postgres.example/notahuman?sslmode=verify-full
  verifierKey: postgres-verifier
  verifierRole: notahuman_verifier
# rediss+sentinel://:…@redis-0.example:26379,redis-1.example:26379,redis-2.example:26379/notahuman
redis: {existingSecret: notahuman-stores, existingSecretKey: redis}
# tls://notahuman:…@nats-0.example:4222,tls://nats-1.example:4222,tls://nats-2.example:4222
nats: {existingSecret: notahuman-stores, existingSecretKey: nats, streamReplicas: 3}
privateCa:
  configMap: company-ca

defaults:
  resources:
    requests: {cpu: 500m, memory: 128Mi}
  autoscaling: {enabled: true, minReplicas: 3, maxReplicas: 8}

services:
  management:
    autoscaling: {enabled: false}
  events:
    autoscaling: {enabled: false}

ingress:
  className: traefik
  annotations:
    cert-manager.io/cluster-issuer: letsencrypt
  tlsSecret: notahuman-tls

networkPolicy:
  httpFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: traefik}
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

controller:
  enabled: true
  namespaces: [shop, agents]

tracing:
  endpoint: http://collector.monitoring:4318

monitoring:
  podMonitor: true
  rules: true
  dashboard: true
  labels: {release: kube-prometheus-stack}
