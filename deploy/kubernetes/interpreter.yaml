apiVersion: v1
kind: ConfigMap
metadata:
  name: edge-interpreter
data:
  settings.toml: |
    version = 1
    from = "en"
    to = ["de", "fr"]
    public-url = "https://interpreter.example"
    capacity = 4 # two for each CPU that the pod asks for
    profile = "two-core"
    drain = 600
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: edge-interpreter
spec:
  selector:
    matchLabels: {app: edge-interpreter}
  template:
    metadata:
      labels: {app: edge-interpreter}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 630
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: interpreter
          image: edge-interpreter:0.1.0
          args: [--settings, /etc/edge-interpreter/settings.toml]
          env:
            - name: EDGE_INTERPRET_TOKEN
              valueFrom:
                secretKeyRef: {name: edge-interpreter, key: token}
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: {name: edge-interpreter, key: valkey-password}
            - name: EDGE_INTERPRET_REDIS
              value: redis://:$(VALKEY_PASSWORD)@edge-interpreter-valkey:6379
          ports:
            - {name: http, containerPort: 8765}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 3Gi} # converting a model takes the most
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - {name: settings, mountPath: /etc/edge-interpreter, readOnly: true}
            - {name: models, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: edge-interpreter}}
        - {name: models, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: edge-interpreter
spec:
  selector: {app: edge-interpreter}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Prometheus must scrape /metrics with the token, and an adapter must offer edge_load_ratio as a pod metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: edge-interpreter
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: edge-interpreter}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Pods
      pods:
        metric: {name: edge_load_ratio}
        target: {type: AverageValue, averageValue: 600m}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 900}
