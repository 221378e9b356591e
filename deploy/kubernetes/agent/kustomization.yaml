# Gives a DaemonSet or a Job the agent's container.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Job}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/command, value: [agent, run,
          --server, "coordinator:7411", --token-file, /token/token, --state-dir, /state/agent,
          --engines, /engines/engines.yaml, --log-format, json]}
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
          - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          - {name: XDG_CACHE_HOME, value: /state/cache}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value:
          - {name: state, mountPath: /state}
          - {name: token, mountPath: /token, readOnly: true}
          - {name: engines, mountPath: /engines, readOnly: true}
          - {name: tmp, mountPath: /tmp}
      - op: add
        path: /spec/template/spec/volumes
        value:
          - {name: state, emptyDir: {}}
          - {name: token, secret: {secretName: agent-token}}
          - {name: engines, configMap: {name: agent-engines}}
          - {name: tmp, emptyDir: {}}
components: [../settings]
