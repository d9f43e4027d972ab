# Stores that the chart does not run. They take only TLS, with a certificate from a private CA.
apiVersion: v1
kind: Service
metadata: {name: stores}
spec:
  selector: {app: stores}
  ports: [{name: postgres, port: 5432}, {name: redis, port: 6379}, {name: nats, port: 4222}]
---
apiVersion: v1
kind: Pod
metadata:
  name: stores
  labels: {app: stores}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
  volumes:
    - {name: data, emptyDir: {}}
    - {name: tls, secret: {secretName: tls, defaultMode: 288}}
  containers:
    - name: postgres
      image: $postgres
      command:
        - sh
        - -ec
        - |
          initdb -D /data/postgres --username=outside
          echo 'hostssl all all all trust' >/data/postgres/pg_hba.conf
          exec postgres -D /data/postgres -h '*' -k /data -l --ssl_cert_file=/tls/tls.crt --ssl_key_file=/tls/tls.key
      securityContext: &restricted {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: &mounts [{name: data, mountPath: /data}, {name: tls, mountPath: /tls}]
    - name: redis
      image: $redis
      command:
        - sh
        - -c
        - >-
          exec redis-server --dir /data --requirepass outside --port 0 --tls-port 6379 --tls-auth-clients no
          --tls-cert-file /tls/tls.crt --tls-key-file /tls/tls.key
      securityContext: *restricted
      volumeMounts: *mounts
    - name: nats
      image: $nats
      command: [nats-server, -js, -sd=/data, --user=outside, --pass=outside, --tls, --tlscert=/tls/tls.crt, --tlskey=/tls/tls.key]
      securityContext: *restricted
      volumeMounts: *mounts
