{{- if .Values.networkPolicy.enabled }}
{{- $services := list "challenge" "verify" "token" "management" "events" }}
{{- $release := include "notahuman.release" . | fromYaml }}
{{- $among := dict }}
{{- range $group, $components := dict
  "services" $services
  "postgres" (concat $services (list "controller" "test"))
  "redis" (concat $services (list "controller" "test"))
  "nats" (list "verify" "token" "events")
}}
{{- $component := dict "key" "app.kubernetes.io/component" "operator" "In" "values" $components }}
{{- $_ := set $among $group (dict "matchLabels" $release "matchExpressions" (list $component)) }}
{{- end }}
---
{{- /* What the services call is left open: key directories, outside stores and the collector can be anywhere. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "notahuman.metadata" (list $ "services") | nindent 2 }}
spec:
  podSelector: {{ toJson $among.services }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      {{- with .Values.networkPolicy.httpFrom }}
      from: {{ append . (dict "podSelector" (dict "matchLabels" $release)) | toJson }}
      {{- end }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: 9090}]
      from: {{ toJson . }}
    {{- end }}
{{- range include "notahuman.bundled" . | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "notahuman.metadata" (list $ .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "notahuman.selector" (list $ .) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ . }}}]
      from:
        - podSelector: {{ get $among . | toJson }}
{{- end }}
{{- end }}
