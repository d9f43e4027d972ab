# Written by scripts/generate. Do not edit.
---
# Source: notahuman/templates/networkpolicy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: notahuman-services
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: services
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector: {"matchExpressions":[{"key":"app.kubernetes.io/component","operator":"In","values":["challenge","verify","token","management","events"]}],"matchLabels":{"app.kubernetes.io/instance":"notahuman","app.kubernetes.io/name":"notahuman"}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
    - ports: [{port: 9090}]
      from: [{"namespaceSelector":{}}]
---
# Source: notahuman/templates/networkpolicy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: notahuman-postgres
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: postgres
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: postgres
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: postgres}]
      from:
        - podSelector: {"matchExpressions":[{"key":"app.kubernetes.io/component","operator":"In","values":["challenge","verify","token","management","events","controller","test"]}],"matchLabels":{"app.kubernetes.io/instance":"notahuman","app.kubernetes.io/name":"notahuman"}}
---
# Source: notahuman/templates/networkpolicy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: notahuman-redis
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: redis
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: redis}]
      from:
        - podSelector: {"matchExpressions":[{"key":"app.kubernetes.io/component","operator":"In","values":["challenge","verify","token","management","events","controller","test"]}],"matchLabels":{"app.kubernetes.io/instance":"notahuman","app.kubernetes.io/name":"notahuman"}}
---
# Source: notahuman/templates/networkpolicy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: notahuman-nats
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: nats
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: nats
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: nats}]
      from:
        - podSelector: {"matchExpressions":[{"key":"app.kubernetes.io/component","operator":"In","values":["verify","token","events"]}],"matchLabels":{"app.kubernetes.io/instance":"notahuman","app.kubernetes.io/name":"notahuman"}}
---
# Source: notahuman/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: notahuman-challenge
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: challenge
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: challenge
---
# Source: notahuman/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: notahuman-verify
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: verify
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: verify
---
# Source: notahuman/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: notahuman-token
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: token
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: token
---
# Source: notahuman/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: notahuman-management
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: management
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: management
---
# Source: notahuman/templates/services.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: notahuman-events
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: events
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: events
---
# Source: notahuman/templates/secrets.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: notahuman-setup
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: setup
    app.kubernetes.io/version: "0.1.0"
---
# Source: notahuman/templates/secrets.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: notahuman-rotate-keys
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: rotate-keys
    app.kubernetes.io/version: "0.1.0"
---
# Source: notahuman/templates/stores.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: notahuman-postgres
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: postgres
    app.kubernetes.io/version: "0.1.0"
data:
  postgres.sh: |
    #!/bin/sh
    # Starts the bundled Postgres. The image's own entry point would make notahuman a superuser, and would keep a data
    # folder that a killed first start left half made.
    set -eu
    sql() { postgres --single -D "$1" -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null; }
    if [ ! -d "$PGDATA" ]; then
      new=$PGDATA.new
      rm -rf "$new"
      initdb -D "$new" --username=postgres --auth=reject --encoding=UTF8 --locale=C.UTF-8 --data-checksums
      printf '%s\n' 'create role notahuman login' 'create database notahuman owner notahuman' | sql "$new"
      mv "$new" "$PGDATA"
    fi
    # The kubelet may have opened it to the group, which Postgres refuses.
    chmod 700 "$PGDATA"
    # After a kill, this names process 1, which in the new container is this script, and Postgres would never start again.
    rm -f "$PGDATA/postmaster.pid"
    # At every start, so that the Secret is the truth even if it was lost or changed.
    printf '%s\n' 'local all all trust' 'host notahuman notahuman,notahuman_verifier all scram-sha-256' >"$PGDATA/pg_hba.conf"
    # It looks first, as exit_on_error makes even a caught exception fatal.
    printf '%s\n' "do 'begin if to_regrole(''notahuman_verifier'') is null then create role notahuman_verifier login; end if; end'" \
      "alter role notahuman password '$PASSWORD'" "alter role notahuman_verifier password '$VERIFIER_PASSWORD'" | sql "$PGDATA"
    exec postgres -c listen_addresses='*' "$@"
---
# Source: notahuman/templates/stores.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: notahuman-redis
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.1.0"
data:
  redis.conf: |
    # Written by scripts/generate. Do not edit.
    maxmemory-policy noeviction
    # Written before each reply, so a killed Redis loses nothing. Syncing too would cost a third of the throughput.
    appendonly yes
    appendfsync no
    auto-aof-rewrite-min-size 512mb
    save ""
    # Keeps a challenge's record in the compact encoding, and the outbox out of it.
    hash-max-listpack-value 1024
    hash-max-listpack-entries 16
---
# Source: notahuman/templates/stores.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: notahuman-nats
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: nats
    app.kubernetes.io/version: "0.1.0"
data:
  nats.conf: |
    port: 4222
    http_port: 8222
    jetstream {
      store_dir: /data
    }
    authorization {
      user: notahuman
      password: $PASSWORD
    }
---
# Source: notahuman/templates/secrets.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: setup
    app.kubernetes.io/instance: notahuman
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/version: 0.1.0
  name: notahuman-setup
  namespace: notahuman
rules:
  - apiGroups:
    - ""
    resources:
    - secrets
    verbs:
    - create
  - apiGroups:
    - ""
    resourceNames:
    - notahuman-keys
    - notahuman-passwords
    resources:
    - secrets
    verbs:
    - get
    - update
---
# Source: notahuman/templates/secrets.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: rotate-keys
    app.kubernetes.io/instance: notahuman
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/version: 0.1.0
  name: notahuman-rotate-keys
  namespace: notahuman
rules:
  - apiGroups:
    - ""
    resourceNames:
    - notahuman-keys
    resources:
    - secrets
    verbs:
    - get
    - update
---
# Source: notahuman/templates/secrets.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: setup
    app.kubernetes.io/instance: notahuman
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/version: 0.1.0
  name: notahuman-setup
  namespace: notahuman
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: notahuman-setup}
subjects:
  - {kind: ServiceAccount, name: notahuman-setup, namespace: "notahuman"}
---
# Source: notahuman/templates/secrets.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: rotate-keys
    app.kubernetes.io/instance: notahuman
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/version: 0.1.0
  name: notahuman-rotate-keys
  namespace: notahuman
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: notahuman-rotate-keys}
subjects:
  - {kind: ServiceAccount, name: notahuman-rotate-keys, namespace: "notahuman"}
---
# Source: notahuman/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: notahuman-challenge
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: challenge
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: challenge
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Source: notahuman/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: notahuman-verify
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: verify
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: verify
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Source: notahuman/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: notahuman-token
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: token
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: token
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Source: notahuman/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: notahuman-management
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: management
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: management
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Source: notahuman/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: notahuman-events
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: events
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: events
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Source: notahuman/templates/stores.yaml
apiVersion: v1
kind: Service
metadata:
  name: notahuman-postgres
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: postgres
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: postgres
  ports:
    - {name: postgres, port: 5432}
---
# Source: notahuman/templates/stores.yaml
apiVersion: v1
kind: Service
metadata:
  name: notahuman-redis
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: redis
  ports:
    - {name: redis, port: 6379}
---
# Source: notahuman/templates/stores.yaml
apiVersion: v1
kind: Service
metadata:
  name: notahuman-nats
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: nats
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: nats
  ports:
    - {name: nats, port: 4222}
---
# Source: notahuman/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notahuman-challenge
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: challenge
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: challenge
  template:
    metadata:
      labels:
        app.kubernetes.io/component: challenge
        app.kubernetes.io/instance: notahuman
        app.kubernetes.io/name: notahuman
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: challenge
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: challenge
      containers:
        - name: challenge
          args: [serve, challenge]
          image: "notahuman:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          env:
            - {name: NOTAHUMAN_LISTEN, value: "0.0.0.0:8080"}
            - {name: NOTAHUMAN_METRICS_LISTEN, value: "0.0.0.0:9090"}
            - name: VERIFIER_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: verifier}}
            - name: NOTAHUMAN_DATABASE_URL
              value: postgres://notahuman_verifier:$(VERIFIER_PASSWORD)@notahuman-postgres:5432/notahuman
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: redis}}
            - name: NOTAHUMAN_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@notahuman-redis:6379
            - name: NOTAHUMAN_CHALLENGE_TTL
              value: "300"
            - name: NOTAHUMAN_LIMIT_SCALE
              value: "1"
            - name: NOTAHUMAN_LOG
              value: "info"
            - name: NOTAHUMAN_MAX_BACKLOG
              value: "2000000"
            - name: NOTAHUMAN_NATS_REPLICAS
              value: "1"
            - name: NOTAHUMAN_PUBLIC_URL
              value: "https://verify.example"
            - name: NOTAHUMAN_RETENTION_DAYS
              value: "90"
            - name: NOTAHUMAN_SIGNUP
              value: "open"
            - name: NOTAHUMAN_TOKEN_TTL
              value: "600"
            - name: NOTAHUMAN_TRUSTED_PROXIES
              value: "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7"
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
              sleep: {seconds: 10}
          volumeMounts: []
      volumes: []
---
# Source: notahuman/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notahuman-verify
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: verify
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: verify
  template:
    metadata:
      labels:
        app.kubernetes.io/component: verify
        app.kubernetes.io/instance: notahuman
        app.kubernetes.io/name: notahuman
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: verify
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: verify
      containers:
        - name: verify
          args: [serve, verify]
          image: "notahuman:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          env:
            - {name: NOTAHUMAN_LISTEN, value: "0.0.0.0:8080"}
            - {name: NOTAHUMAN_METRICS_LISTEN, value: "0.0.0.0:9090"}
            - {name: NOTAHUMAN_KEYS_FILE, value: /etc/notahuman/keys/keys.json}
            - name: VERIFIER_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: verifier}}
            - name: NOTAHUMAN_DATABASE_URL
              value: postgres://notahuman_verifier:$(VERIFIER_PASSWORD)@notahuman-postgres:5432/notahuman
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: redis}}
            - name: NOTAHUMAN_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@notahuman-redis:6379
            - name: NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: nats}}
            - name: NOTAHUMAN_NATS_URL
              value: nats://notahuman:$(NATS_PASSWORD)@notahuman-nats:4222
            - name: NOTAHUMAN_CHALLENGE_TTL
              value: "300"
            - name: NOTAHUMAN_LIMIT_SCALE
              value: "1"
            - name: NOTAHUMAN_LOG
              value: "info"
            - name: NOTAHUMAN_MAX_BACKLOG
              value: "2000000"
            - name: NOTAHUMAN_NATS_REPLICAS
              value: "1"
            - name: NOTAHUMAN_PUBLIC_URL
              value: "https://verify.example"
            - name: NOTAHUMAN_RETENTION_DAYS
              value: "90"
            - name: NOTAHUMAN_SIGNUP
              value: "open"
            - name: NOTAHUMAN_TOKEN_TTL
              value: "600"
            - name: NOTAHUMAN_TRUSTED_PROXIES
              value: "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7"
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
              sleep: {seconds: 10}
          volumeMounts: [{name: keys, mountPath: /etc/notahuman/keys, readOnly: true}, ]
      volumes: [{name: keys, secret: {secretName: "notahuman-keys", defaultMode: 288}}, ]
---
# Source: notahuman/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notahuman-token
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: token
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: token
  template:
    metadata:
      labels:
        app.kubernetes.io/component: token
        app.kubernetes.io/instance: notahuman
        app.kubernetes.io/name: notahuman
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: token
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: token
      containers:
        - name: token
          args: [serve, token]
          image: "notahuman:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          env:
            - {name: NOTAHUMAN_LISTEN, value: "0.0.0.0:8080"}
            - {name: NOTAHUMAN_METRICS_LISTEN, value: "0.0.0.0:9090"}
            - {name: NOTAHUMAN_KEYS_FILE, value: /etc/notahuman/keys/keys.json}
            - name: VERIFIER_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: verifier}}
            - name: NOTAHUMAN_DATABASE_URL
              value: postgres://notahuman_verifier:$(VERIFIER_PASSWORD)@notahuman-postgres:5432/notahuman
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: redis}}
            - name: NOTAHUMAN_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@notahuman-redis:6379
            - name: NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: nats}}
            - name: NOTAHUMAN_NATS_URL
              value: nats://notahuman:$(NATS_PASSWORD)@notahuman-nats:4222
            - name: NOTAHUMAN_CHALLENGE_TTL
              value: "300"
            - name: NOTAHUMAN_LIMIT_SCALE
              value: "1"
            - name: NOTAHUMAN_LOG
              value: "info"
            - name: NOTAHUMAN_MAX_BACKLOG
              value: "2000000"
            - name: NOTAHUMAN_NATS_REPLICAS
              value: "1"
            - name: NOTAHUMAN_PUBLIC_URL
              value: "https://verify.example"
            - name: NOTAHUMAN_RETENTION_DAYS
              value: "90"
            - name: NOTAHUMAN_SIGNUP
              value: "open"
            - name: NOTAHUMAN_TOKEN_TTL
              value: "600"
            - name: NOTAHUMAN_TRUSTED_PROXIES
              value: "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7"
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
              sleep: {seconds: 10}
          volumeMounts: [{name: keys, mountPath: /etc/notahuman/keys, readOnly: true}, ]
      volumes: [{name: keys, secret: {secretName: "notahuman-keys", defaultMode: 288}}, ]
---
# Source: notahuman/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notahuman-management
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: management
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: management
  template:
    metadata:
      labels:
        app.kubernetes.io/component: management
        app.kubernetes.io/instance: notahuman
        app.kubernetes.io/name: notahuman
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: management
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: management
      initContainers:
        - name: migrate
          args: [migrate, --verifier-role, "notahuman_verifier"]
          image: "notahuman:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: []
          env:
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: postgres}}
            - name: NOTAHUMAN_DATABASE_URL
              value: postgres://notahuman:$(POSTGRES_PASSWORD)@notahuman-postgres:5432/notahuman
            - name: NOTAHUMAN_CHALLENGE_TTL
              value: "300"
            - name: NOTAHUMAN_LIMIT_SCALE
              value: "1"
            - name: NOTAHUMAN_LOG
              value: "info"
            - name: NOTAHUMAN_MAX_BACKLOG
              value: "2000000"
            - name: NOTAHUMAN_NATS_REPLICAS
              value: "1"
            - name: NOTAHUMAN_PUBLIC_URL
              value: "https://verify.example"
            - name: NOTAHUMAN_RETENTION_DAYS
              value: "90"
            - name: NOTAHUMAN_SIGNUP
              value: "open"
            - name: NOTAHUMAN_TOKEN_TTL
              value: "600"
            - name: NOTAHUMAN_TRUSTED_PROXIES
              value: "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7"
      containers:
        - name: management
          args: [serve, management]
          image: "notahuman:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          env:
            - {name: NOTAHUMAN_LISTEN, value: "0.0.0.0:8080"}
            - {name: NOTAHUMAN_METRICS_LISTEN, value: "0.0.0.0:9090"}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: postgres}}
            - name: NOTAHUMAN_DATABASE_URL
              value: postgres://notahuman:$(POSTGRES_PASSWORD)@notahuman-postgres:5432/notahuman
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: redis}}
            - name: NOTAHUMAN_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@notahuman-redis:6379
            - name: NOTAHUMAN_CHALLENGE_TTL
              value: "300"
            - name: NOTAHUMAN_LIMIT_SCALE
              value: "1"
            - name: NOTAHUMAN_LOG
              value: "info"
            - name: NOTAHUMAN_MAX_BACKLOG
              value: "2000000"
            - name: NOTAHUMAN_NATS_REPLICAS
              value: "1"
            - name: NOTAHUMAN_PUBLIC_URL
              value: "https://verify.example"
            - name: NOTAHUMAN_RETENTION_DAYS
              value: "90"
            - name: NOTAHUMAN_SIGNUP
              value: "open"
            - name: NOTAHUMAN_TOKEN_TTL
              value: "600"
            - name: NOTAHUMAN_TRUSTED_PROXIES
              value: "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7"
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
              sleep: {seconds: 10}
          volumeMounts: []
      volumes: []
---
# Source: notahuman/templates/services.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notahuman-events
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: events
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: events
  template:
    metadata:
      labels:
        app.kubernetes.io/component: events
        app.kubernetes.io/instance: notahuman
        app.kubernetes.io/name: notahuman
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: events
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: notahuman
              app.kubernetes.io/instance: "notahuman"
              app.kubernetes.io/component: events
      containers:
        - name: events
          args: [serve, events]
          image: "notahuman:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          env:
            - {name: NOTAHUMAN_LISTEN, value: "0.0.0.0:8080"}
            - {name: NOTAHUMAN_METRICS_LISTEN, value: "0.0.0.0:9090"}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: postgres}}
            - name: NOTAHUMAN_DATABASE_URL
              value: postgres://notahuman:$(POSTGRES_PASSWORD)@notahuman-postgres:5432/notahuman
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: redis}}
            - name: NOTAHUMAN_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@notahuman-redis:6379
            - name: NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: nats}}
            - name: NOTAHUMAN_NATS_URL
              value: nats://notahuman:$(NATS_PASSWORD)@notahuman-nats:4222
            - name: NOTAHUMAN_CHALLENGE_TTL
              value: "300"
            - name: NOTAHUMAN_LIMIT_SCALE
              value: "1"
            - name: NOTAHUMAN_LOG
              value: "info"
            - name: NOTAHUMAN_MAX_BACKLOG
              value: "2000000"
            - name: NOTAHUMAN_NATS_REPLICAS
              value: "1"
            - name: NOTAHUMAN_PUBLIC_URL
              value: "https://verify.example"
            - name: NOTAHUMAN_RETENTION_DAYS
              value: "90"
            - name: NOTAHUMAN_SIGNUP
              value: "open"
            - name: NOTAHUMAN_TOKEN_TTL
              value: "600"
            - name: NOTAHUMAN_TRUSTED_PROXIES
              value: "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7"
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
              sleep: {seconds: 10}
          volumeMounts: []
      volumes: []
---
# Source: notahuman/templates/stores.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: notahuman-postgres
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: postgres
    app.kubernetes.io/version: "0.1.0"
spec:
  serviceName: notahuman-postgres
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: postgres
  template:
    metadata:
      labels:
        app.kubernetes.io/name: notahuman
        app.kubernetes.io/instance: "notahuman"
        app.kubernetes.io/component: postgres
      annotations:
        checksum/config: 560e7d9d5575fb945741a662cc20227af3a87b259132dff2c156b23075049009
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 90
      containers:
        - name: postgres
          image: "postgres:17-bookworm"
          command: ["sh","/config/postgres.sh","-c","max_connections=400"]
          resources: {"limits":{"memory":"2Gi"},"requests":{"cpu":"250m","memory":"256Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: postgres, containerPort: 5432}
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: postgres}}
            - name: VERIFIER_PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: verifier}}
            - {name: PGDATA, value: /data/postgres}
          readinessProbe: {"exec":{"command":["pg_isready","--host=127.0.0.1","--username=notahuman"]},"failureThreshold":6,"periodSeconds":5,"timeoutSeconds":5}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: config, configMap: {name: notahuman-postgres}}
        - {name: socket, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: "20Gi"}
---
# Source: notahuman/templates/stores.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: notahuman-redis
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.1.0"
spec:
  serviceName: notahuman-redis
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: redis
  template:
    metadata:
      labels:
        app.kubernetes.io/name: notahuman
        app.kubernetes.io/instance: "notahuman"
        app.kubernetes.io/component: redis
      annotations:
        checksum/config: 2c01003ddbc011ab2cccb16f90a20249d977a98f87ec2435dd140cc235fac9d2
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 90
      containers:
        - name: redis
          image: "redis:7.4-alpine"
          command: ["redis-server","/config/redis.conf","--dir","/data","--maxmemory","1536mb","--requirepass","$(PASSWORD)"]
          resources: {"limits":{"memory":"3Gi"},"requests":{"cpu":"250m","memory":"256Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: redis, containerPort: 6379}
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: redis}}
          readinessProbe: {"exec":{"command":["sh","-c","REDISCLI_AUTH=$PASSWORD redis-cli ping | grep -q PONG"]},"failureThreshold":6,"periodSeconds":5,"timeoutSeconds":5}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - {name: config, configMap: {name: notahuman-redis}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: "8Gi"}
---
# Source: notahuman/templates/stores.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: notahuman-nats
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: nats
    app.kubernetes.io/version: "0.1.0"
spec:
  serviceName: notahuman-nats
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: notahuman
      app.kubernetes.io/instance: "notahuman"
      app.kubernetes.io/component: nats
  template:
    metadata:
      labels:
        app.kubernetes.io/name: notahuman
        app.kubernetes.io/instance: "notahuman"
        app.kubernetes.io/component: nats
      annotations:
        checksum/config: 7007ebf736762451f4d401ecb61cb890d72196fbf4e2f5a87c6d263401865c60
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 90
      containers:
        - name: nats
          image: "nats:2.12-alpine"
          command: ["nats-server","--config","/config/nats.conf"]
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: nats, containerPort: 4222}
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: notahuman-passwords, key: nats}}
          readinessProbe: {"failureThreshold":6,"httpGet":{"path":"/healthz","port":8222},"periodSeconds":5,"timeoutSeconds":5}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - {name: config, configMap: {name: notahuman-nats}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: "8Gi"}
---
# Source: notahuman/templates/secrets.yaml
apiVersion: batch/v1
kind: Job
metadata:
  labels:
    app.kubernetes.io/component: setup
    app.kubernetes.io/instance: notahuman
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/version: 0.1.0
  name: notahuman-setup-7321f470
  namespace: notahuman
spec:
  backoffLimit: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/name: notahuman
        app.kubernetes.io/instance: "notahuman"
        app.kubernetes.io/component: setup
    spec:
      serviceAccountName: notahuman-setup
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      restartPolicy: OnFailure
      containers:
        - name: keys
          args: ["keys","init","--secret","notahuman-keys"]
          image: "notahuman:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        - name: passwords
          args: ["passwords","--secret","notahuman-passwords","postgres","redis","nats","verifier"]
          image: "notahuman:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: notahuman/templates/secrets.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: notahuman-rotate-keys
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: rotate-keys
    app.kubernetes.io/version: "0.1.0"
spec:
  schedule: "17 3 1 * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 10
      template:
        metadata:
          labels:
            app.kubernetes.io/name: notahuman
            app.kubernetes.io/instance: "notahuman"
            app.kubernetes.io/component: rotate-keys
        spec:
          serviceAccountName: notahuman-rotate-keys
          automountServiceAccountToken: true
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          restartPolicy: OnFailure
          containers:
            - name: keys
              args: ["keys","rotate","--secret","notahuman-keys"]
              image: "notahuman:0.1.0"
              imagePullPolicy: IfNotPresent
              resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
---
# Source: notahuman/templates/routes.yaml
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: notahuman-public
  namespace: "notahuman"
  labels:
    app.kubernetes.io/name: notahuman
    app.kubernetes.io/instance: "notahuman"
    app.kubernetes.io/component: public
    app.kubernetes.io/version: "0.1.0"
  annotations: {"nginx.ingress.kubernetes.io/enable-access-log":"false","nginx.ingress.kubernetes.io/enable-opentelemetry":"false","traefik.ingress.kubernetes.io/router.observability.accesslogs":"false","traefik.ingress.kubernetes.io/router.observability.tracing":"false"}
spec:
  rules:
    - http:
        paths:
          - path: /api/v1/challenges
            pathType: Prefix
            backend: {service: {name: notahuman-challenge, port: {number: 80}}}
          - path: /c/
            pathType: Prefix
            backend: {service: {name: notahuman-challenge, port: {number: 80}}}
          - path: /a/
            pathType: Prefix
            backend: {service: {name: notahuman-challenge, port: {number: 80}}}
          - path: /widget.js
            pathType: Prefix
            backend: {service: {name: notahuman-challenge, port: {number: 80}}}
          - path: /llms.txt
            pathType: Prefix
            backend: {service: {name: notahuman-challenge, port: {number: 80}}}
          - path: /api/v1/events
            pathType: Prefix
            backend: {service: {name: notahuman-events, port: {number: 80}}}
          - path: /api/v1/dashboard
            pathType: Prefix
            backend: {service: {name: notahuman-events, port: {number: 80}}}
          - path: /
            pathType: Prefix
            backend: {service: {name: notahuman-management, port: {number: 80}}}
          - path: /api/v1/tokens
            pathType: Prefix
            backend: {service: {name: notahuman-token, port: {number: 80}}}
          - path: /api/v1/siteverify
            pathType: Prefix
            backend: {service: {name: notahuman-token, port: {number: 80}}}
          - path: /api/v1/jwks
            pathType: Prefix
            backend: {service: {name: notahuman-token, port: {number: 80}}}
          - path: /api/v1/.well-known/jwks.json
            pathType: Prefix
            backend: {service: {name: notahuman-token, port: {number: 80}}}
          - path: /.well-known/jwks.json
            pathType: Prefix
            backend: {service: {name: notahuman-token, port: {number: 80}}}
          - path: /api/v1/verify
            pathType: Prefix
            backend: {service: {name: notahuman-verify, port: {number: 80}}}
          - path: /api/v1/simulate
            pathType: Prefix
            backend: {service: {name: notahuman-verify, port: {number: 80}}}
          - path: /api/v1/gate
            pathType: Prefix
            backend: {service: {name: notahuman-verify, port: {number: 80}}}
          - path: /api/v1/passes
            pathType: Prefix
            backend: {service: {name: notahuman-verify, port: {number: 80}}}
          - path: /oauth/
            pathType: Prefix
            backend: {service: {name: notahuman-verify, port: {number: 80}}}
          - path: /.well-known/oauth-authorization-server
            pathType: Prefix
            backend: {service: {name: notahuman-verify, port: {number: 80}}}
          - path: /.well-known/oauth-protected-resource
            pathType: Prefix
            backend: {service: {name: notahuman-verify, port: {number: 80}}}
      host: "verify.example"
