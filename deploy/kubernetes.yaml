# Three hosts of the lending service, and the Redis that they share. First:
#   kubectl create secret generic odunc-redis --from-literal=password="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: odunc
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: odunc}
  template:
    metadata:
      labels: {app: odunc}
    spec:
      terminationGracePeriodSeconds: 45 # the pause below, Kume's stop_timeout, and some room
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: odunc}
      containers:
        - name: kume
          image: kume:local # built from the Dockerfile beside this file, under the name that you push it as
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: odunc-redis, key: password}
            - name: ODUNC_STORE
              value: redis://:$(REDIS_PASSWORD)@odunc-redis:6379/0
            - name: ODUNC_PROXY
              value: 10.0.0.0/8 # narrow this to the addresses of your ingress
          ports:
            - {name: http, containerPort: 8431}
          # /durum does not touch the store, so an outage of Redis takes no pod out of service.
          readinessProbe:
            httpGet: {path: /durum, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
          lifecycle:
            # Connections keep coming for a moment after a pod is told to go.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {cpu: "2", memory: 1536Mi} # 2 workers, twice over in a restart, with 5 scrypt calls each
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/kume}
      volumes:
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: odunc
spec:
  selector: {app: odunc}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: odunc
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: odunc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: odunc-redis
spec:
  serviceName: odunc-redis
  replicas: 1
  selector:
    matchLabels: {app: odunc-redis}
  template:
    metadata:
      labels: {app: odunc-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7
          args: [redis-server, --requirepass, $(REDIS_PASSWORD), --appendonly, "yes", --appendfsync, always,
                 --maxmemory, 256mb, --maxmemory-policy, noeviction]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: odunc-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: odunc-redis
spec:
  clusterIP: None
  selector: {app: odunc-redis}
  ports:
    - {name: redis, port: 6379}
