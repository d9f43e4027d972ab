{{- with .Values }}
{{- if and .controller.enabled (not .account.existingSecret) }}
{{- fail "the controller needs account.existingSecret: Sites and Agents belong to that account" }}
{{- end }}
{{- if and .controller.enabled (not .controller.namespaces) }}
{{- fail "the controller needs controller.namespaces: it sees only the namespaces that are listed" }}
{{- end }}
{{- if and .httpRoute.enabled (not .httpRoute.parentRefs) }}
{{- fail "an HTTPRoute needs httpRoute.parentRefs, to name its Gateway" }}
{{- end }}
{{- if and .privateCa.secret .privateCa.configMap }}
{{- fail "set privateCa.secret or privateCa.configMap, not both" }}
{{- end }}
{{- if ne (empty .supabase.url) (empty .supabase.key) }}
{{- fail "set both supabase.url and supabase.key, or neither" }}
{{- end }}
{{- if ne (empty .mail.existingSecret) (empty .mail.from) }}
{{- fail "set both mail.existingSecret and mail.from, or neither" }}
{{- end }}
{{- if ne (empty .oidc.issuer) (empty .oidc.clientId) }}
{{- fail "set both oidc.issuer and oidc.clientId, or neither" }}
{{- end }}
{{- if and (or .oidc.existingSecret .oidc.domains) (not .oidc.issuer) }}
{{- fail "oidc.existingSecret and oidc.domains need oidc.issuer" }}
{{- end }}
{{- if and .oidc.issuer .supabase.url }}
{{- fail "set oidc.issuer or supabase.url, not both: with Supabase, company sign-in is set up there" }}
{{- end }}
{{- if and (include "notahuman.passwordsOff" $) (not .oidc.issuer) }}
{{- fail "with settings.passwords off, nobody could sign in without oidc.issuer" }}
{{- end }}
{{- if ne (empty .postgres.verifierRole) (empty .postgres.verifierKey) }}
{{- fail "set both postgres.verifierRole and postgres.verifierKey, or neither" }}
{{- end }}
{{- if and .postgres.verifierKey (not .postgres.existingSecret) }}
{{- fail "postgres.verifierKey names an entry of postgres.existingSecret, which is not set" }}
{{- end }}
{{- if and .nats.credsKey (not .nats.existingSecret) }}
{{- fail "nats.credsKey names an entry of nats.existingSecret, which is not set" }}
{{- end }}
{{- if and (gt (int .nats.streamReplicas) 1) (not .nats.existingSecret) }}
{{- fail "the bundled NATS is one server: nats.streamReplicas above 1 needs nats.existingSecret" }}
{{- end }}
{{- end }}
