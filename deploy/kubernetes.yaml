# One Tracker with its ledger on a block volume. docs/deployment.md describes it.
# Set the image below, and put the URLs in the files named here.
#
#   kubectl create secret generic tracker --from-file=amqp=./amqp-urls.txt
#   kubectl apply -f deploy/kubernetes.yaml
#   kubectl exec tracker-0 -- tracker sign-in YOUR-NAME
#   kubectl port-forward tracker-0 8080
apiVersion: v1
kind: Service
metadata:
  name: tracker
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tracker
  ports:
    - { name: http, port: 8080 }
    - { name: amqp, port: 5673 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tracker
spec:
  serviceName: tracker
  # A second replica would be a second Tracker, with a ledger of its own.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tracker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tracker
    spec:
      # Kubernetes would otherwise set TRACKER_… variables of its own for the service.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tracker
          # Build the Dockerfile, and push it to a registry of yours.
          image: registry.example.com/tracker:1
          env:
            - { name: TRACKER_AMQP_FILE, value: /etc/tracker/amqp }
            - { name: TRACKER_TAP, value: "0.0.0.0:5673" }
            # Add each other name that the API or the dashboard is reached by, with commas between.
            - { name: TRACKER_HOST, value: tracker }
            - { name: TRACKER_MAX_SIZE, value: 10GiB }
            # - { name: TRACKER_MANAGEMENT, value: "http://rabbitmq:15672" }
            # - { name: TRACKER_CAPTURE, value: orders.dlq }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: amqp, containerPort: 5673 }
          # Neither a broker outage nor a full disk fails these: that is when the dashboard is needed.
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: secret, mountPath: /etc/tracker, readOnly: true }
      volumes:
        - name: secret
          secret: { secretName: tracker, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # Held messages and audit records can take the ledger past its size limit.
          requests: { storage: 20Gi }
