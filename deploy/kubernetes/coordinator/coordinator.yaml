apiVersion: v1
kind: Namespace
metadata:
  name: ridgeline
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  selector: {app.kubernetes.io/name: ridgeline-coordinator}
  ports:
    - {name: grpc, port: 7411, targetPort: grpc}
    - {name: https, port: 8443, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  serviceName: coordinator
  replicas: 1 # There can be only one for a database.
  selector:
    matchLabels: {app.kubernetes.io/name: ridgeline-coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ridgeline-coordinator}
    spec:
      containers:
        - name: coordinator
          image: ridgeline
          command: [coordinator]
          args: [serve, --listen, "0.0.0.0:7411", --http, "0.0.0.0:8443", --log-format, json]
          env:
            # Commands that are run with `kubectl exec` then find the database too.
            - {name: XDG_DATA_HOME, value: /data}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: https, containerPort: 8443}
          # Checking or migrating a large database takes minutes.
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 1800
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
          # Not /healthz, which fails on a full disk that no restart would cure.
          livenessProbe:
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    # It must be block storage: SQLite's log does not work on a network filesystem.
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
