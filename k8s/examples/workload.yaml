# An agent with no Secret. Pods that run as the service account `crawler` become it: see docs/identity.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: crawler
---
apiVersion: notahuman.dev/v1alpha1
kind: Agent
metadata:
  name: crawler
spec:
  displayName: Crawler
  serviceAccountName: crawler
