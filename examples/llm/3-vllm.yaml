# vLLM is slow to start, so it naps: it moves its weights to main memory and gives up the GPU.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: qwen
  labels:
    # Sleep mode needs vLLM's development endpoints, which must not be public.
    networking.knative.dev/visibility: cluster-local
  annotations:
    knap.dev/models: qwen3-8b
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/max-scale: "1"
        autoscaling.knative.dev/scale-down-delay: 10m
        knap.dev/sleep-hook: POST /sleep?level=1
        knap.dev/wake-hook: POST /wake_up
        knap.dev/nap-limit: 12h
    spec:
      timeoutSeconds: 600 # includes the wait for the GPU and the start
      containers:
        - image: vllm/vllm-openai:latest
          command: [vllm, serve]
          args:
            - /models/Qwen3-8B
            - --served-model-name=qwen3-8b
            - --enable-sleep-mode
            - --port=8000
          env:
            - name: VLLM_SERVER_DEV_MODE
              value: "1"
          ports:
            - containerPort: 8000
          readinessProbe:
            httpGet:
              path: /health
          resources:
            limits:
              nvidia.com/gpu: "1"
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            - name: shm
              mountPath: /dev/shm
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: models
            readOnly: true
        - name: shm
          emptyDir:
            medium: Memory
            sizeLimit: 2Gi
