apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent-cpu
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ridgeline-agent, app.kubernetes.io/instance: cpu}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ridgeline-agent, app.kubernetes.io/instance: cpu}
    spec:
      nodeSelector: {ridgeline/agent: cpu}
      containers:
        - name: agent
          image: ridgeline
          args: [--name, $(NODE_NAME), --label, pool=cpu]
          # With equal requests and limits, a static CPU manager gives it cores of its own.
          resources:
            limits: {cpu: 4, memory: 8Gi}
