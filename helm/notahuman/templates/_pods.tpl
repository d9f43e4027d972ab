{{/* What every pod's spec has. Takes (dict "root" $ "placement" values), and optionally "user" and "account". */}}
{{- define "notahuman.pod" -}}
{{- $user := .user | default 65532 -}}
{{- with .account }}
serviceAccountName: {{ include "notahuman.name" $.root }}-{{ . }}
{{- end }}
automountServiceAccountToken: {{ not (empty .account) }}
{{- /* Their variables would be named NOTAHUMAN_…, like our settings. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $user }}
  runAsGroup: {{ $user }}
  fsGroup: {{ $user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick .placement "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "notahuman.restricted" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container of our image. Takes (list $ resources). */}}
{{- define "notahuman.container" -}}
{{- $ := first . -}}
image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
resources: {{ toJson (last .) }}
{{ include "notahuman.restricted" $ }}
{{- end }}

{{/* The environment of a container that uses these stores. Takes (list $ stores). The store "verifier" is Postgres, as the restricted role. */}}
{{- define "notahuman.env" -}}
{{- $ := first . -}}
{{- $name := include "notahuman.name" $ -}}
{{- $variables := dict "postgres" "DATABASE" "verifier" "DATABASE" "redis" "REDIS" "nats" "NATS" -}}
{{- $urls := dict
  "postgres" "postgres://notahuman:$(POSTGRES_PASSWORD)@%s-postgres:5432/notahuman"
  "verifier" "postgres://notahuman_verifier:$(VERIFIER_PASSWORD)@%s-postgres:5432/notahuman"
  "redis" "redis://:$(REDIS_PASSWORD)@%s-redis:6379"
  "nats" "nats://notahuman:$(NATS_PASSWORD)@%s-nats:4222" -}}
{{- range $store := last . }}
{{- $values := get $.Values $store }}
{{- if eq $store "verifier" }}
{{- $values = deepCopy $.Values.postgres }}
{{- $_ := set $values "existingSecretKey" ($values.verifierKey | default $values.existingSecretKey) }}
{{- end }}
{{- if $values.existingSecret }}
- name: NOTAHUMAN_{{ get $variables $store }}_URL
  valueFrom: {secretKeyRef: {name: {{ quote $values.existingSecret }}, key: {{ quote $values.existingSecretKey }}}}
{{- else }}
- name: {{ upper $store }}_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ $name }}-passwords, key: {{ $store }}}}
- name: NOTAHUMAN_{{ get $variables $store }}_URL
  value: {{ printf (get $urls $store) $name }}
{{- end }}
{{- end }}

{{- $env := dict "NOTAHUMAN_PUBLIC_URL" (include "notahuman.publicUrl" $) "NOTAHUMAN_NATS_REPLICAS" $.Values.nats.streamReplicas }}
{{- range $setting, $value := omit $.Values.settings "passwords" }}
{{- if eq $setting "limits" }}
{{- $value = list }}
{{- range $limit, $count := $.Values.settings.limits }}{{ $value = append $value (printf "%s=%s" $limit (toJson $count)) }}{{ end }}
{{- end }}
{{- $_ := set $env (print "NOTAHUMAN_" (snakecase $setting | upper)) (ternary (join "," $value) $value (kindIs "slice" $value)) }}
{{- end }}
{{- $_ := merge $env (dict "NOTAHUMAN_SUPABASE_URL" $.Values.supabase.url "NOTAHUMAN_SUPABASE_KEY" $.Values.supabase.key) }}
{{- with $.Values.tracing.endpoint }}
{{- $_ := merge $env (dict "OTEL_EXPORTER_OTLP_ENDPOINT" . "OTEL_TRACES_SAMPLER" "parentbased_traceidratio") }}
{{- $_ := set $env "OTEL_TRACES_SAMPLER_ARG" (toString $.Values.tracing.sampleRatio) }}
{{- end }}
{{- if include "notahuman.caMount" $ }}
{{- /* Either variable alone would replace the public certificates. */}}
{{- $_ := merge $env (dict "SSL_CERT_FILE" "/etc/notahuman/ca/ca.crt" "SSL_CERT_DIR" "/etc/ssl/certs") }}
{{- end }}
{{- /* Server-side apply refuses a name that is there twice. */}}
{{- range $.Values.extraEnv }}{{ $_ := unset $env .name }}{{ end }}
{{- range $variable, $value := $env }}
{{- if $value }}
- name: {{ $variable }}
  {{- /* Printed any other way, a large number gets an exponent. */}}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
{{- end }}
{{- end }}
{{- with $.Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The settings of mail and of signing in, which only management reads. */}}
{{- define "notahuman.signInEnv" -}}
{{- $env := dict }}
{{- range $variable, $value := dict
  "MAIL_FROM" .Values.mail.from
  "OIDC_ISSUER" .Values.oidc.issuer
  "OIDC_CLIENT_ID" .Values.oidc.clientId
  "OIDC_DOMAINS" (join "," .Values.oidc.domains)
  "PASSWORDS" (include "notahuman.passwordsOff" .) }}
{{- if $value }}{{ $_ := set $env (print "NOTAHUMAN_" $variable) (dict "value" $value) }}{{ end }}
{{- end }}
{{- range $variable, $values := dict "SMTP_URL" .Values.mail "OIDC_CLIENT_SECRET" .Values.oidc }}
{{- $source := dict "secretKeyRef" (dict "name" $values.existingSecret "key" $values.existingSecretKey) }}
{{- if $values.existingSecret }}{{ $_ := set $env (print "NOTAHUMAN_" $variable) (dict "valueFrom" $source) }}{{ end }}
{{- end }}
{{- range .Values.extraEnv }}{{ $_ := unset $env .name }}{{ end }}
{{- range $variable, $value := $env }}
- {{ set $value "name" $variable | toJson }}
{{- end }}
{{- end }}

{{/* `off`, or nothing. YAML reads an unquoted off as false. */}}
{{- define "notahuman.passwordsOff" -}}
{{- if has (toString .Values.settings.passwords) (list "off" "false") }}off{{ end -}}
{{- end }}

{{/* A variable from the first account's Secret. Takes (list $ variable key). */}}
{{- define "notahuman.fromAccount" -}}
- name: {{ index . 1 }}
  valueFrom: {secretKeyRef: {name: {{ quote (first .).Values.account.existingSecret }}, key: {{ last . }}}}
{{- end }}

{{/* These two are items of a flow sequence, and empty without a private CA. */}}
{{- define "notahuman.caMount" -}}
{{- if include "notahuman.caVolume" . }}{name: ca, mountPath: /etc/notahuman/ca, readOnly: true}{{ end -}}
{{- end }}

{{- define "notahuman.caVolume" -}}
{{- with .Values.privateCa -}}
{{- $items := list (dict "key" .key "path" "ca.crt") -}}
{{- if .secret }}{{ dict "name" "ca" "secret" (dict "secretName" .secret "items" $items) | toJson }}{{ end -}}
{{- if .configMap }}{{ dict "name" "ca" "configMap" (dict "name" .configMap "items" $items) | toJson }}{{ end -}}
{{- end -}}
{{- end }}
