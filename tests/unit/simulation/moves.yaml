# What the simulated user may do. Each document is an object, with merge patches that give its
# variants. In a round, each object may take on one variant, be deleted, or be deleted and made again.
# Nothing refers to an object with a finalizer, such as a Route: whether the referrer would still see
# it after its deletion is a matter of timing, and either outcome is right. The same holds for the
# children of a deleted Service, so an object is left alone while the Service that it `needs` is absent.
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: a}
spec: {template: {spec: {containers: [{image: dev.local/one}]}}}
variants:
- {}
- spec: {template: {spec: {containers: [{image: dev.local/two}]}}}
- spec: {template: {metadata: {annotations: {autoscaling.knative.dev/min-scale: "2"}}}}
- spec: {traffic: [{revisionName: a-00001, percent: 30, tag: old}, {latestRevision: true, percent: 70}]}
- metadata: {labels: {networking.knative.dev/visibility: cluster-local}}
- metadata: {annotations: {serving.knative.dev/rollout-duration: 5s}}
  spec: {template: {spec: {timeoutSeconds: 9}}}
---
apiVersion: serving.knative.dev/v1
kind: Route
metadata: {name: r}
needs: a
variants:
- spec: {traffic: [{configurationName: a, percent: 100, tag: t}]}
- spec: {traffic: [{revisionName: a-00001, percent: 100}]}
---
apiVersion: serving.knative.dev/v1beta1
kind: DomainMapping
metadata: {name: shop.test}
spec: {ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: a}}
variants:
- {}
- metadata: {labels: {team: shop}}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: b}
variants:
- {}
- spec: {delivery: {retry: 2, deadLetterSink: {uri: "http://dead.test"}}}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: t}
spec: {broker: b}
variants:
- spec: {subscriber: {uri: "http://one.test"}}
- spec: {subscriber: {ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: a}}}
- spec: {subscriber: {ref: {apiVersion: flows.knative.dev/v1, kind: Sequence, name: s}}}
---
apiVersion: flows.knative.dev/v1
kind: Sequence
metadata: {name: s}
variants:
- spec: {steps: [{uri: "http://one.test"}]}
- spec:
    steps: [{uri: "http://two.test"}, {ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: a}}]
    reply: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: b}}
---
apiVersion: flows.knative.dev/v1
kind: Parallel
metadata: {name: p}
variants:
- spec: {branches: [{subscriber: {uri: "http://one.test"}}]}
- spec: {branches: [{filter: {uri: "http://if.test"}, subscriber: {uri: "http://two.test"}}, {subscriber: {uri: "http://one.test"}}]}
---
apiVersion: messaging.knative.dev/v1
kind: Channel
metadata: {name: c}
variants:
- {}
---
apiVersion: messaging.knative.dev/v1
kind: Subscription
metadata: {name: u}
spec: {channel: {apiVersion: messaging.knative.dev/v1, kind: Channel, name: c}}
variants:
- spec: {subscriber: {uri: "http://one.test"}}
- spec: {subscriber: {uri: "http://two.test"}, reply: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: b}}}
---
apiVersion: sources.knative.dev/v1
kind: ContainerSource
metadata: {name: k}
spec: {template: {spec: {containers: [{name: c, image: dev.local/one}]}}}
variants:
- spec: {sink: {uri: "http://one.test"}}
- spec: {sink: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: b}}}
