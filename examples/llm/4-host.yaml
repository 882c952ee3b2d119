# One host for both models. Make its key first:
#   kubectl create secret generic llm-keys --from-literal=me="$(openssl rand -hex 24)"
apiVersion: serving.knative.dev/v1beta1
kind: DomainMapping
metadata:
  name: llm.localhost
  annotations:
    knap.dev/route-by-model: "true"
    knap.dev/api-key-secret: llm-keys
spec:
  ref: # gets the requests that name no model
    apiVersion: serving.knative.dev/v1
    kind: Service
    name: gemma
