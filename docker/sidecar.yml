# Winnow beside a service, for Kubernetes 1.29 or later. The service reaches it at 127.0.0.1:6379, and
# nothing outside the pod can. First make the token that Prometheus will send:
#   kubectl create secret generic winnow-metrics --from-literal=token=...
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: my-service
spec:
  serviceName: my-service
  # Each pod has a filter of its own, which must get every add to the source, also those of other pods.
  replicas: 1
  selector:
    matchLabels: {app: my-service}
  template:
    metadata:
      labels: {app: my-service}
    spec:
      securityContext: {fsGroup: 10001}
      containers:
        - name: service
          image: my-service
      initContainers:
        # It starts before the service, and stops after it.
        - name: winnow
          image: winnow
          restartPolicy: Always
          args: [--metrics-bind, 0.0.0.0, --metrics-token-file, /run/secrets/winnow/token]
          ports:
            - {name: metrics, containerPort: 9379}
          # The service waits for the data to load, for up to 10 minutes.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          # The threads and maxmemory follow from these.
          resources:
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: winnow-data, mountPath: /data}
            - {name: winnow-metrics, mountPath: /run/secrets/winnow, readOnly: true}
      volumes:
        - name: winnow-metrics
          secret: {secretName: winnow-metrics}
  volumeClaimTemplates:
    - metadata: {name: winnow-data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
