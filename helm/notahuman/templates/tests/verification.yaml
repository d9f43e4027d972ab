apiVersion: v1
kind: Pod
metadata:
  {{- include "notahuman.metadata" (list $ "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "notahuman.pod" (dict "root" $ "placement" .Values.defaults) | trim | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      args: [check, "--url=http://{{ include "notahuman.name" . }}-{service}"]
      {{- include "notahuman.container" (list $ .Values.defaults.resources) | nindent 6 }}
      env:
        {{- include "notahuman.env" (list $ (list "postgres" "redis")) | trim | nindent 8 }}
      volumeMounts: [{{ include "notahuman.caMount" . }}]
  volumes: [{{ include "notahuman.caVolume" . }}]
