# Three Tracker nodes that share one ledger in PostgreSQL, and keep nothing themselves. docs/deployment.md describes it.
# Set the image below, and put the URLs in the files named here.
#
#   kubectl create secret generic tracker --from-file=amqp=./amqp-urls.txt --from-file=ledger=./postgres-url.txt
#   kubectl apply -f deploy/kubernetes-postgres.yaml
#   kubectl exec deploy/tracker -- tracker sign-in YOUR-NAME --url http://127.0.0.1:8080
#   kubectl port-forward service/tracker 8080
apiVersion: v1
kind: Service
metadata:
  name: tracker
spec:
  # A consumer's retry stays on its message's timeline only if it is published through the node that delivered it.
  sessionAffinity: ClientIP
  selector:
    app.kubernetes.io/name: tracker
  ports:
    - { name: http, port: 8080 }
    - { name: amqp, port: 5673 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tracker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tracker
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracker
spec:
  replicas: 3
  # A new node is ready before an old one stops, so its clients have somewhere to go.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  minReadySeconds: 10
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
      # The sleep before the stop, TRACKER_TAP_STOP_LIMIT, and 15 s for the rest.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tracker
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tracker
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tracker
          # Build the Dockerfile, and push it to a registry of yours.
          image: registry.example.com/tracker:1
          env:
            - { name: TRACKER_AMQP_FILE, value: /etc/tracker/amqp }
            - { name: TRACKER_LEDGER_FILE, value: /etc/tracker/ledger }
            - name: TRACKER_NODE
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - { name: TRACKER_TAP, value: "0.0.0.0:5673" }
            - { name: TRACKER_TAP_STOP_LIMIT, value: 20s }
            # Add each other name that the API or the dashboard is reached by, with commas between.
            - { name: TRACKER_HOST, value: tracker }
            - { name: TRACKER_MAX_SIZE, value: 10GiB }
            # - { name: TRACKER_MANAGEMENT, value: "http://rabbitmq:15672" }
            # - { name: TRACKER_CAPTURE, value: orders.dlq }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: amqp, containerPort: 5673 }
          lifecycle:
            # The Service takes a moment to stop sending new connections. This needs Kubernetes 1.30.
            preStop:
              sleep: { seconds: 5 }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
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
            - { name: secret, mountPath: /etc/tracker, readOnly: true }
      volumes:
        - name: secret
          secret: { secretName: tracker, defaultMode: 0440 }
