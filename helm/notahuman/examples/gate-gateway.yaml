# The gate before an application's HTTPRoute, on Envoy Gateway. Change SITE_KEY, shop.example, the route `shop` and its
# namespace `default`. It is for a release named notahuman, in the namespace notahuman.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata:
  name: notahuman
  namespace: default
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  extAuth:
    headersToExtAuth:
      - accept
      - access-control-request-method
      - content-digest
      - cookie
      - notahuman-pass
      - notahuman-token
      - notahuman-want
      - origin
      - sec-fetch-dest
      - signature
      - signature-agent
      - signature-input
      - x-forwarded-for
    http:
      backendRefs: [{name: notahuman-verify, namespace: notahuman, port: 80}]
      path: /api/v1/gate/SITE_KEY/https/shop.example/access/mode=require,passes=on,preflight=pass
      headersToBackend: [x-agent-id, x-agent-name, x-agent-method, x-agent-domain]
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata:
  name: gate-for-default
  namespace: notahuman
spec:
  from: [{group: gateway.envoyproxy.io, kind: SecurityPolicy, namespace: default}]
  to: [{group: "", kind: Service, name: notahuman-verify}]
