apiVersion: v1
kind: Namespace
metadata:
  name: notahuman
  labels:
    pod-security.kubernetes.io/enforce: restricted
