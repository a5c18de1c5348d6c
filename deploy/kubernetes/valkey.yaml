# It saves nothing, so that no speech reaches a disk.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: edge-interpreter-valkey
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: edge-interpreter-valkey}
  template:
    metadata:
      labels: {app: edge-interpreter-valkey}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:8
          args: [valkey-server, --save, "", --appendonly, "no", --requirepass, $(VALKEY_PASSWORD)]
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: {name: edge-interpreter, key: valkey-password}
          ports:
            - {name: valkey, containerPort: 6379}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          readinessProbe:
            tcpSocket: {port: valkey}
---
apiVersion: v1
kind: Service
metadata:
  name: edge-interpreter-valkey
spec:
  selector: {app: edge-interpreter-valkey}
  ports:
    - {port: 6379, targetPort: valkey}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: edge-interpreter-valkey
spec:
  podSelector:
    matchLabels: {app: edge-interpreter-valkey}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: edge-interpreter}
