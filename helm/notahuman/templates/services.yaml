{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- range $service := list "challenge" "verify" "token" "management" "events" }}
{{- $self := list $ $service }}
{{- $values := mergeOverwrite (deepCopy $.Values.defaults) (get $.Values.services $service | default dict) }}
{{- $hasKeys := has $service (list "verify" "token") }}
{{- $database := ternary "postgres" "verifier" (has $service (list "management" "events")) }}
{{- $stores := ternary (list $database "redis") (list $database "redis" "nats") (has $service (list "challenge" "management")) }}
{{- $hasCreds := and $.Values.nats.credsKey (has "nats" $stores) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "notahuman.metadata" $self | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "notahuman.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "notahuman.selector" $self | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "notahuman.pod" (dict "root" $ "placement" $values) | trim | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $values.drainSeconds 20 }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "notahuman.selector" $self | nindent 14 }}
        {{- end }}
      {{- if eq $service "management" }}
      {{- /* The other services' new pods are not ready until the schema is, so their old ones keep serving. */}}
      initContainers:
        - name: migrate
          {{- $role := ternary "notahuman_verifier" $.Values.postgres.verifierRole (empty $.Values.postgres.existingSecret) }}
          args: [migrate{{ with $role }}, --verifier-role, {{ quote . }}{{ end }}]
          {{- include "notahuman.container" (list $ $values.resources) | nindent 10 }}
          volumeMounts: [{{ include "notahuman.caMount" $ }}]
          env:
            {{- include "notahuman.env" (list $ (list "postgres")) | trim | nindent 12 }}
        {{- if $.Values.account.existingSecret }}
        - name: account
          args: [users, ensure]
          {{- include "notahuman.container" (list $ $values.resources) | nindent 10 }}
          volumeMounts: [{{ include "notahuman.caMount" $ }}]
          env:
            {{- include "notahuman.fromAccount" (list $ "NOTAHUMAN_ACCOUNT_EMAIL" "email") | nindent 12 }}
            {{- if $.Values.supabase.url }}
            {{- include "notahuman.fromAccount" (list $ "NOTAHUMAN_ACCOUNT_SUPABASE_ID" "supabaseId") | nindent 12 }}
            {{- else }}
            {{- include "notahuman.fromAccount" (list $ "NOTAHUMAN_ACCOUNT_PASSWORD" "password") | nindent 12 }}
            {{- end }}
            {{- include "notahuman.env" (list $ (list "postgres")) | trim | nindent 12 }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ $service }}
          args: [serve, {{ $service }}]
          {{- include "notahuman.container" (list $ $values.resources) | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          env:
            - {name: NOTAHUMAN_LISTEN, value: "{{ $any }}:8080"}
            - {name: NOTAHUMAN_METRICS_LISTEN, value: "{{ $any }}:9090"}
            {{- if $hasKeys }}
            - {name: NOTAHUMAN_KEYS_FILE, value: /etc/notahuman/keys/keys.json}
            {{- end }}
            {{- if $hasCreds }}
            - {name: NOTAHUMAN_NATS_CREDS_FILE, value: /etc/notahuman/nats/user.creds}
            {{- end }}
            {{- with and (eq $service "management") (include "notahuman.signInEnv" $) }}
            {{- trim . | nindent 12 }}
            {{- end }}
            {{- include "notahuman.env" (list $ $stores) | trim | nindent 12 }}
          {{- /* /healthz answers while the stores are awaited, so no start-up probe is needed. */}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 5
          lifecycle:
            preStop:
              sleep: {seconds: {{ $values.drainSeconds }}}
          {{- /* Never with subPath, which would not see a rotation. */}}
          volumeMounts: [{{ if $hasKeys }}{name: keys, mountPath: /etc/notahuman/keys, readOnly: true}, {{ end }}{{ if $hasCreds }}{name: nats, mountPath: /etc/notahuman/nats, readOnly: true}, {{ end }}{{ include "notahuman.caMount" $ }}]
      volumes: [{{ if $hasKeys }}{name: keys, secret: {secretName: {{ include "notahuman.keysSecret" $ | quote }}, defaultMode: 288}}, {{ end }}{{ if $hasCreds }}{name: nats, secret: {secretName: {{ quote $.Values.nats.existingSecret }}, items: [{key: {{ quote $.Values.nats.credsKey }}, path: user.creds}], defaultMode: 288}}, {{ end }}{{ include "notahuman.caVolume" $ }}]
---
apiVersion: v1
kind: Service
metadata:
  {{- include "notahuman.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "notahuman.selector" $self | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "notahuman.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "notahuman.selector" $self | nindent 6 }}
{{- with $values.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (print "autoscaling.minReplicas is above maxReplicas for " $service) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "notahuman.metadata" $self | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "notahuman.name" $ }}-{{ $service }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .targetCpuPercent }}}
{{- end }}
{{- end }}
{{- end }}
