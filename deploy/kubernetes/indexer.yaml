apiVersion: batch/v1
kind: CronJob
metadata:
  name: symserver-index
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The pods share one pass, and take over from one that dies.
      parallelism: 2
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: index
              args: [index, /srv/symbols]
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
              volumeMounts:
                - { name: cache, mountPath: /var/lib/symserver }
                - { name: symbols, mountPath: /srv/symbols, readOnly: true }
          volumes:
            - name: cache
              emptyDir: { sizeLimit: 40Gi }
            - name: symbols
              persistentVolumeClaim: { claimName: symbols, readOnly: true }
