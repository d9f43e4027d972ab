# The gate before an application's Ingress, on Traefik. Apply it in the application's namespace, and change SITE_KEY,
# shop.example and the Service `shop`. It is for a release named notahuman, in the namespace notahuman.
apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata:
  name: notahuman-clear
spec:
  headers:
    # Traefik sets X-Forwarded-Uri and -Method. The gate would prefer the first two, so a client must not send them.
    customRequestHeaders: {X-Original-Uri: "", X-Original-Method: "", X-Agent-Domain: ""}
---
apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata:
  name: notahuman
spec:
  forwardAuth:
    address: http://notahuman-verify.notahuman.svc/api/v1/gate/SITE_KEY?origin=https://shop.example&passes=on&preflight=pass
    trustForwardHeader: false
    authResponseHeadersRegex: (?i)^X[-_]Agent[-_]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    # Each is NAMESPACE-NAME, here for the namespace `default`.
    traefik.ingress.kubernetes.io/router.middlewares: default-notahuman-clear@kubernetescrd,default-notahuman@kubernetescrd
spec:
  rules:
    - host: shop.example
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}
