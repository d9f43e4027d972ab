{{- if .Values.controller.enabled }}
{{- $self := list $ "controller" }}
{{- $ours := list "notahuman.dev" }}
{{- $rules := list
  (dict "apiGroups" $ours "resources" (list "sites" "agents") "verbs" (list "get" "list" "watch" "patch"))
  (dict "apiGroups" $ours "resources" (list "sites/status" "agents/status") "verbs" (list "patch"))
  (dict "apiGroups" $ours "resources" (list "sites/finalizers" "agents/finalizers") "verbs" (list "update"))
  (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get" "list" "watch" "create" "update"))
}}
{{ include "notahuman.rights" (list $ "controller" .Values.controller.namespaces $rules) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "notahuman.metadata" $self | nindent 2 }}
spec:
  {{- /* One at a time, as there is no leader election. No verification depends on it. */}}
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "notahuman.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "notahuman.selector" $self | nindent 8 }}
    spec:
      {{- include "notahuman.pod" (dict "root" $ "placement" .Values.defaults "account" "controller") | trim | nindent 6 }}
      containers:
        - name: controller
          args:
            - controller
            - --namespaces={{ join "," .Values.controller.namespaces }}
            - --verify-url=http://{{ include "notahuman.name" . }}-verify
          {{- include "notahuman.container" (list $ .Values.controller.resources) | nindent 10 }}
          env:
            {{- include "notahuman.fromAccount" (list $ "NOTAHUMAN_ACCOUNT" (ternary "email" "supabaseId" (empty .Values.supabase.url))) | nindent 12 }}
            {{- include "notahuman.env" (list $ (list "postgres" "redis")) | trim | nindent 12 }}
          volumeMounts: [{{ include "notahuman.caMount" . }}]
      volumes: [{{ include "notahuman.caVolume" . }}]
{{- end }}
