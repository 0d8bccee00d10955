# A server beside an autoscaling Ray cluster. docs/clusters.md says how to use it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: sweeplaw-ray
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: sweeplaw-cluster}
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 60}
  headGroupSpec:
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec:
        enableServiceLinks: false
        containers:
          - name: head
            image: sweeplaw:kuberay
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          enableServiceLinks: false
          # Ray drains a node for 30 s after SIGTERM.
          terminationGracePeriodSeconds: 45
          securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: sweeplaw-data}}
          containers:
            - name: worker
              image: sweeplaw:kuberay
              volumeMounts:
                - {name: data, mountPath: /var/lib/sweeplaw-data}
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {cpu: "8", memory: 32Gi}
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      # Or Ray would place the CPU nodes' trials here.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          enableServiceLinks: false
          terminationGracePeriodSeconds: 45
          securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: sweeplaw-data}}
          containers:
            - name: worker
              image: sweeplaw:kuberay
              volumeMounts:
                - {name: data, mountPath: /var/lib/sweeplaw-data}
              resources:
                requests: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sweeplaw
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sweeplaw
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: sweeplaw}
  template:
    metadata:
      labels: {app: sweeplaw}
    spec:
      # The Service below would otherwise set SWEEPLAW_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The pause container then reaps what a stopped scheduler leaves.
      shareProcessNamespace: true
      securityContext: {runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: server
          image: sweeplaw:kuberay
          args: [serve]
          env:
            - {name: SWEEPLAW_HOST, value: 0.0.0.0}
            - {name: SWEEPLAW_HOME, value: /var/lib/sweeplaw/home}
            - {name: SWEEPLAW_DATA, value: /var/lib/sweeplaw-data}
            - {name: SWEEPLAW_RAY_ADDRESS, value: "sweeplaw-ray-head-svc:6379"}
            - name: SWEEPLAW_TOKEN
              valueFrom: {secretKeyRef: {name: sweeplaw-administrator, key: token}}
            - name: SWEEPLAW_CLUSTER_TOKEN
              valueFrom: {secretKeyRef: {name: sweeplaw-cluster, key: auth_token}}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /api/v1/health, port: http}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sweeplaw}
            - {name: data, mountPath: /var/lib/sweeplaw-data}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: state, persistentVolumeClaim: {claimName: sweeplaw}}
        - {name: data, persistentVolumeClaim: {claimName: sweeplaw-data}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Service
metadata:
  name: sweeplaw
spec:
  selector: {app: sweeplaw}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# Datasets and programs' large inputs, which the server and the workers both read.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sweeplaw-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
