# For a namespace that the controller watches. Each becomes a Secret of the same name.
apiVersion: notahuman.dev/v1alpha1
kind: Site
metadata:
  name: shop
spec:
  displayName: Example shop
  origins: [https://shop.example]
---
apiVersion: notahuman.dev/v1alpha1
kind: Agent
metadata:
  name: nova
spec:
  displayName: Nova
  description: Buys office supplies.
