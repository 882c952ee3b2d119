apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: hello
spec:
  template:
    spec:
      containers:
        - image: knap.local/hello
          env:
            - name: TARGET
              value: World
