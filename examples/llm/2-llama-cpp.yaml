# llama.cpp loads a model quickly, so it is simply stopped when it is idle or its GPU is wanted.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: gemma
  labels:
    networking.knative.dev/visibility: cluster-local
  annotations:
    knap.dev/models: gemma-3-4b
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/max-scale: "1"
        autoscaling.knative.dev/scale-down-delay: 10m
    spec:
      containerConcurrency: 4 # as many as --parallel, so the rest wait in knap's queue
      timeoutSeconds: 600
      containers:
        - image: ghcr.io/ggml-org/llama.cpp:server-cuda
          args:
            - --model
            - /models/gemma-3-4b-it-Q4_K_M.gguf
            - --alias
            - gemma-3-4b
            - --n-gpu-layers
            - "999"
            - --parallel
            - "4"
            - --port
            - "8080"
          ports:
            - containerPort: 8080
          readinessProbe: # the port opens before the model is loaded
            httpGet:
              path: /health
          resources:
            limits:
              nvidia.com/gpu: "1"
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: models
            readOnly: true
