{{- /* "/c/" and "/a/" have a slash because some ingresses match a prefix letter by letter, and would send "/console" there. */}}
{{- $paths := dict
  "challenge" (list "/api/v1/challenges" "/c/" "/a/" "/widget.js" "/llms.txt")
  "verify" (list "/api/v1/verify" "/api/v1/simulate" "/api/v1/gate" "/api/v1/passes" "/oauth/" "/.well-known/oauth-authorization-server" "/.well-known/oauth-protected-resource")
  "token" (list "/api/v1/tokens" "/api/v1/siteverify" "/api/v1/jwks" "/api/v1/.well-known/jwks.json" "/.well-known/jwks.json")
  "events" (list "/api/v1/events" "/api/v1/dashboard")
  "management" (list "/")
}}
{{- $name := include "notahuman.name" . }}
{{- $host := include "notahuman.host" . }}
{{- $metadata := include "notahuman.metadata" (list $ "public") }}

{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- $metadata | nindent 2 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - {secretName: {{ quote . }}, hosts: [{{ with $host }}{{ quote . }}{{ end }}]}
  {{- end }}
  rules:
    - http:
        paths:
          {{- range $service, $prefixes := $paths }}
          {{- range $prefixes }}
          - path: {{ . }}
            pathType: Prefix
            backend: {service: {name: {{ $name }}-{{ $service }}, port: {number: 80}}}
          {{- end }}
          {{- end }}
      {{- with $host }}
      host: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.httpRoute }}
{{- if .enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- $metadata | nindent 2 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  parentRefs: {{ toJson .parentRefs }}
  {{- with $host }}
  hostnames: [{{ quote . }}]
  {{- end }}
  rules:
    {{- range $service, $prefixes := $paths }}
    - backendRefs: [{name: {{ $name }}-{{ $service }}, port: 80}]
      {{- if eq $service "challenge" }}
      {{- /* A long poll takes 25 s, and Envoy gives up after 15 by default. */}}
      timeouts: {request: 35s}
      {{- end }}
      matches:
        {{- range $prefixes }}
        - path: {type: PathPrefix, value: {{ . }}}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
