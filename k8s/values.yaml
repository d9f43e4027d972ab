# What k8s/manifests.yaml is rendered with, by scripts/generate.
publicUrl: https://verify.example
