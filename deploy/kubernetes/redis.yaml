# One Redis that keeps its data on a volume. While it restarts, gateways refuse calls. To avoid that, drop this
# file and point SPENDGATE_STORE at a Redis with failover.

apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: spendgate-redis
  labels:
    app.kubernetes.io/name: spendgate-redis
spec:
  serviceName: spendgate-redis
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: spendgate-redis
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spendgate-redis
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7-alpine
          args:
            - redis-server
            - --appendonly
            - "yes"
            - --maxmemory
            - 1gb
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(REDISCLI_AUTH)
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: spendgate, key: REDIS_PASSWORD }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -q PONG]
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            # Twice maxmemory: rewriting the append-only file forks the process.
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 8Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: spendgate-redis
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: spendgate-redis
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: spendgate-redis
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: spendgate-redis
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: spendgate
      ports:
        - port: redis
