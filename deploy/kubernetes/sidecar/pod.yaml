apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      # With restartPolicy Always these are sidecars: they start in this order before the application,
      # and stop after it.
      initContainers:
        - name: contracts-sync
          image: registry.k8s.io/git-sync/git-sync:v4.4.0
          restartPolicy: Always
          args:
            - --root=/git
            - --link=current
            - --period=30s
            # An exit would make the pod unready whenever the git host is down.
            - --max-failures=-1
            - --http-bind=:8082
          envFrom:
            - configMapRef: {name: contract-gateway-git}
            - secretRef: {name: contract-gateway-git, optional: true}
          # It fails until the first sync, so the gateway never starts on an empty folder.
          startupProbe:
            httpGet: {path: /, port: 8082}
            periodSeconds: 2
            failureThreshold: 150
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {cpu: 500m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65533
            runAsGroup: 65533
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: contracts, mountPath: /git}
            - {name: contracts-sync-tmp, mountPath: /tmp}

        - name: contract-gateway
          image: kafka-contract-gateway:0.1.0
          restartPolicy: Always
          # Through git-sync's link, so that a new commit is seen.
          args: [run, /git/current/$(CONTRACTS_FOLDER)]
          envFrom:
            - configMapRef: {name: contract-gateway}
          env:
            # The kubelet and Prometheus come to the pod's address, and cannot reach loopback.
            - {name: GATEWAY_LISTEN, value: "0.0.0.0:8081"}
            - {name: GATEWAY_HTTP_TOKEN_FILE, value: /etc/gateway/http-token}
            - {name: GATEWAY_SECRET_FILE, value: /etc/gateway/secret}
            # A container that crashed comes back under the same ID, and ends its open transaction at once.
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: GATEWAY_WORKER_ID, value: $(POD_NAMESPACE).$(POD_NAME)}
          ports:
            - {name: gateway-http, containerPort: 8081}
          # Not /readyz: a restart does not mend an outage of Kafka, and the application need not wait for it.
          startupProbe:
            httpGet: {path: /healthz, port: 8081}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            timeoutSeconds: 5
            failureThreshold: 6
          # This is about the process. A held contract is for an alert, and leaves the pod in service.
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: contracts, mountPath: /git, readOnly: true}
            - {name: contract-gateway-secrets, mountPath: /etc/gateway, readOnly: true}
            - {name: contract-gateway-tmp, mountPath: /tmp}
      volumes:
        - {name: contracts, emptyDir: {}}
        - {name: contracts-sync-tmp, emptyDir: {}}
        - {name: contract-gateway-tmp, emptyDir: {}}
        - {name: contract-gateway-secrets, secret: {secretName: contract-gateway}}
