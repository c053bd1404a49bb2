apiVersion: apps/v1
kind: Deployment
metadata:
  name: spendgate
  labels:
    app.kubernetes.io/name: spendgate
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels:
      app.kubernetes.io/name: spendgate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spendgate
    spec:
      automountServiceAccountToken: false
      # Or Kubernetes would add variables that start with SPENDGATE_ for each of these services.
      enableServiceLinks: false
      # The pause before stopping, and then gateway.drain_timeout.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: spendgate
      containers:
        - name: spendgate
          image: spendgate
          args: [serve, /etc/spendgate/app.yaml]
          envFrom:
            - secretRef: { name: spendgate }
          env:
            - name: SPENDGATE_STORE
              value: redis://:$(REDIS_PASSWORD)@spendgate-redis:6379
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Calls keep arriving until every node has dropped this pod from the service.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: policy, mountPath: /etc/spendgate, readOnly: true }
      volumes:
        - name: policy
          configMap: { name: spendgate-policy }
---
apiVersion: v1
kind: Service
metadata:
  name: spendgate
  labels:
    app.kubernetes.io/name: spendgate
spec:
  selector:
    app.kubernetes.io/name: spendgate
  ports:
    - { name: http, port: 8080, targetPort: http }
---
# Apart from the agents' service, so that exposing that one exposes no metrics.
apiVersion: v1
kind: Service
metadata:
  name: spendgate-admin
  labels:
    app.kubernetes.io/name: spendgate
    app.kubernetes.io/component: admin
spec:
  selector:
    app.kubernetes.io/name: spendgate
  ports:
    - { name: admin, port: 9464, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spendgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: spendgate
