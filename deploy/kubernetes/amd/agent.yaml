apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent-amd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ridgeline-agent, app.kubernetes.io/instance: amd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ridgeline-agent, app.kubernetes.io/instance: amd}
    spec:
      nodeSelector: {ridgeline/agent: amd}
      tolerations:
        - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: agent
          image: ridgeline
          args: [--name, $(NODE_NAME), --label, pool=amd]
          # With equal requests and limits, a static CPU manager gives it cores of its own.
          resources:
            limits: {cpu: 4, memory: 8Gi, amd.com/gpu: 1}
