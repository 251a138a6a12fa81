# Needs the Secrets streamhmm-key and streamhmm-clients, and a model: see docs/deployment.md.
apiVersion: v1
kind: Service
metadata:
  name: streamhmm
spec:
  # Clients choose a stream's server themselves, so each pod needs its own name.
  clusterIP: None
  selector: {app: streamhmm}
  ports:
    - {name: requests, port: 5570}
    - {name: updates, port: 5571}
    - {name: metrics, port: 9570}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: streamhmm-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamhmm
spec:
  serviceName: streamhmm
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: streamhmm}
  template:
    metadata:
      labels: {app: streamhmm}
    spec:
      automountServiceAccountToken: false
      # The Service would add STREAMHMM_ variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: streamhmm:0.1.0
          args: [serve]
          env:
            - {name: STREAMHMM_KEY, value: /keys/server.key_secret}
            - {name: STREAMHMM_AUTHORIZED, value: /clients}
            # The probes connect with the server's own pair.
            - {name: STREAMHMM_SERVER_KEY, value: /keys/server.key}
            - {name: STREAMHMM_METRICS, value: "0.0.0.0:9570"}
            - {name: STREAMHMM_EXPOSE_METRICS, value: "true"}
          ports:
            - {name: requests, containerPort: 5570}
            - {name: updates, containerPort: 5571}
            - {name: metrics, containerPort: 9570}
          startupProbe:
            exec: {command: [streamhmm, status]}
            timeoutSeconds: 10
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec: {command: [streamhmm, status]}
            timeoutSeconds: 10
            periodSeconds: 30
            failureThreshold: 4
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shared, mountPath: /models, subPath: models, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: key, mountPath: /keys, readOnly: true}
            - {name: clients, mountPath: /clients, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: streamhmm-shared}
        - name: key
          secret: {secretName: streamhmm-key, defaultMode: 0440}
        - name: clients
          secret: {secretName: streamhmm-clients}
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: streamhmm-retrain
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: retrain
              image: streamhmm:0.1.0
              workingDir: /shared
              env:
                - {name: MODEL, value: office}
              # Status 3: the new model was worse on the held-out files, and the old one stays.
              command:
                - sh
                - -c
                - >-
                  streamhmm train "data/$MODEL"/train/* --init "models/$MODEL.json"
                  --holdout "data/$MODEL"/holdout/* -o "models/$MODEL.json" || [ $? -eq 3 ]
              resources:
                requests: {cpu: "1", memory: 1Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: shared, mountPath: /shared}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: streamhmm-shared}
            - name: scratch
              emptyDir: {}
