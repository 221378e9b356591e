apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent-nvidia
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ridgeline-agent, app.kubernetes.io/instance: nvidia}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ridgeline-agent, app.kubernetes.io/instance: nvidia}
    spec:
      nodeSelector: {ridgeline/agent: nvidia}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: agent
          image: ridgeline-cuda
          args: [--name, $(NODE_NAME), --label, pool=nvidia]
          # With equal requests and limits, a static CPU manager gives it cores of its own.
          resources:
            limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 1}
