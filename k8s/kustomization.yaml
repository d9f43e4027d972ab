# The chart's defaults, for `kubectl apply -k`. Set the image and the address below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds/resources.yaml
  - manifests.yaml
images:
  - name: notahuman
    newName: notahuman
configMapGenerator:
  - name: notahuman-address
    namespace: notahuman
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
    literals:
      - publicUrl=https://verify.example
      - host=verify.example
replacements:
  - source: {kind: ConfigMap, name: notahuman-address, fieldPath: data.publicUrl}
    targets:
      - select: {kind: Deployment}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=NOTAHUMAN_PUBLIC_URL].value"]
      - select: {kind: Deployment, name: notahuman-management}
        fieldPaths: ["spec.template.spec.initContainers.0.env.[name=NOTAHUMAN_PUBLIC_URL].value"]
  - source: {kind: ConfigMap, name: notahuman-address, fieldPath: data.host}
    targets:
      - select: {kind: Ingress}
        fieldPaths: [spec.rules.0.host]
