{{/* Short enough for the longest suffix, and for a CronJob's limit of 52. */}}
{{- define "notahuman.name" -}}
{{- ternary .Release.Name (print .Release.Name "-notahuman") (contains "notahuman" .Release.Name) | trunc 36 | trimSuffix "-" -}}
{{- end }}

{{/* publicUrl as the server reads it, which forgives case, spaces, a trailing slash and a missing scheme. */}}
{{- define "notahuman.publicUrl" -}}
{{- $url := .Values.publicUrl | trim | lower | trimSuffix "/" | required "set publicUrl to the origin at which the world reaches notahuman, such as https://verify.example" -}}
{{- if not (regexMatch `^(https?://)?([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]+)?$` $url) -}}
{{- fail "publicUrl must be an origin with no path, such as https://verify.example; write a Unicode host in punycode" -}}
{{- end -}}
{{- $url -}}
{{- end }}

{{/* Nothing for an IP address, which neither an Ingress nor an HTTPRoute can name. */}}
{{- define "notahuman.host" -}}
{{- $host := regexReplaceAll `^https?://|\.?(:[0-9]+)?$` (include "notahuman.publicUrl" .) "" -}}
{{- if not (regexMatch `^([0-9.]+|\[.*)$` $host) }}{{ $host }}{{ end -}}
{{- end }}

{{- define "notahuman.keysSecret" -}}
{{- .Values.keys.existingSecret | default (print (include "notahuman.name" .) "-keys") -}}
{{- end }}

{{/* The names of the stores that the chart runs, as a JSON list. */}}
{{- define "notahuman.bundled" -}}
{{- $bundled := list -}}
{{- range list "postgres" "redis" "nats" -}}
{{- if not (get $.Values .).existingSecret }}{{ $bundled = append $bundled . }}{{ end -}}
{{- end -}}
{{- toJson $bundled -}}
{{- end }}

{{- define "notahuman.release" -}}
app.kubernetes.io/name: notahuman
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* These two take (list $ component). Pods have no version label, so that an upgrade does not restart the stores. */}}
{{- define "notahuman.selector" -}}
{{ include "notahuman.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "notahuman.metadata" -}}
{{- $ := first . -}}
name: {{ include "notahuman.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "notahuman.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
{{- end }}

{{/* A service account with a Role in each namespace. Takes (list $ component namespaces rules). */}}
{{- define "notahuman.rights" -}}
{{- $ := first . -}}
{{- $self := slice . 0 2 -}}
{{- $account := print (include "notahuman.name" $) "-" (index . 1) -}}
{{- $rules := last . -}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "notahuman.metadata" $self | nindent 2 }}
{{- range index . 2 }}
{{- $metadata := set (include "notahuman.metadata" $self | fromYaml) "namespace" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
