apiVersion: apps/v1
kind: Deployment
metadata:
  name: symserver
spec:
  replicas: 2
  selector:
    matchLabels: { app: symserver }
  template:
    metadata:
      labels: { app: symserver }
    spec:
      terminationGracePeriodSeconds: 60
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: symserver }
      containers:
        - name: symserver
          args: [serve]
          image: symserver
          envFrom:
            - configMapRef: { name: symserver }
            - secretRef: { name: symserver }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: "2", memory: 4Gi, ephemeral-storage: 40Gi }
            limits: { memory: 8Gi }
          ports:
            - { name: http, containerPort: 8002 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          # Not /healthz: a restart mends neither the database nor the bucket.
          livenessProbe:
            httpGet: { path: /livez, port: http }
            initialDelaySeconds: 30
            timeoutSeconds: 10
          lifecycle:
            # Debuginfod clients remember a refused connection, so leave the Service first.
            preStop:
              exec: { command: [sleep, "5"] }
          volumeMounts:
            - { name: cache, mountPath: /var/lib/symserver }
      volumes:
        # cache_size, and room for uploads in progress.
        - name: cache
          emptyDir: { sizeLimit: 40Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: symserver
spec:
  selector: { app: symserver }
  ports:
    - { name: http, port: 8002, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: symserver
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: symserver }
