# Settings common to the three roles.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # otherwise each start makes the archive's files group-readable
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: crosscam
          env:
            - name: CROSSCAM_REDIS
              valueFrom:
                secretKeyRef: {name: worker, key: CROSSCAM_REDIS}
          ports:
            - {name: metrics, containerPort: 9464}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A new ingest pod fetches and exports its models before it responds.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: site, mountPath: /etc/crosscam, readOnly: true}
            - {name: cache, mountPath: /var/cache/crosscam}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: site
          secret: {secretName: site, defaultMode: 288}  # 0440
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
