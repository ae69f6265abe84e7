# Three nodes, with tokens and TLS. docs/operations/containers.md makes their secret.
apiVersion: v1
kind: Service
metadata:
  name: logd-nodes
spec:
  clusterIP: None
  # A node is ready only once it has found its peers, by these names.
  publishNotReadyAddresses: true
  selector: {app: logd}
  ports:
    - {name: client, port: 7400}
    - {name: peer, port: 7500}
---
apiVersion: v1
kind: Service
metadata:
  name: logd
spec:
  selector: {app: logd}
  ports:
    - {name: client, port: 7400}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: logd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: logd}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: logd
spec:
  serviceName: logd-nodes
  replicas: 3
  # No node is ready without a majority, so none may wait for another to be.
  podManagementPolicy: Parallel
  # With that policy a rolling update stops a pod while another is down, and it ignores
  # the disruption budget. The upgrade in containers.md evicts the pods instead.
  updateStrategy: {type: OnDelete, rollingUpdate: null}
  selector:
    matchLabels: {app: logd}
  template:
    metadata:
      labels: {app: logd}
    spec:
      # The links would be variables named LOGD_, which stand for flags.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: logd}
      containers:
        - name: logd
          image: logd # Name your own registry and version.
          args:
            - serve
            - --name=$(POD)
            - --data=/data/node
            - --listen=0.0.0.0:7400
            - --peer-listen=0.0.0.0:7500
            - --peer-advertise=$(POD).logd-nodes:7500
            - --peers=logd-0.logd-nodes:7500,logd-1.logd-nodes:7500,logd-2.logd-nodes:7500
            - --auth-file=/secrets/root.sha256
            - --tls-cert=/secrets/logd.crt
            - --tls-key=/secrets/logd.key
            - --peer-cert=/secrets/logd.crt
            - --peer-key=/secrets/logd.key
            - --peer-ca=/secrets/ca.crt
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: client, containerPort: 7400}
            - {name: peer, containerPort: 7500}
          startupProbe:
            httpGet: {path: /healthz, port: client, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: client, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: client, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 4
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: logd, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
