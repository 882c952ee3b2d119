"""Core objects that run the test app, and waiting for their pods."""
import base64

from .host import until
from .images import APP
from .namespace import condition

TCP_READY = {"readinessProbe": {"tcpSocket": {"port": 8080}}}


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def secret(name, **data):
    return core("Secret", name,
                data={key: base64.b64encode(text.encode()).decode() for key, text in data.items()})


def variables(**values):
    return [{"name": name, "value": str(value)} for name, value in values.items()]


def app(**fields):
    return {"name": "app", "image": APP, "env": variables(PORT=8080), **fields}


def script(text, **fields):
    return app(command=["sh", "-c", text], **fields)


def pod(name, *containers, **spec):
    return core("Pod", name, spec={"containers": list(containers), **spec})


def deployment(name, *containers, replicas=1, **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels},
                "spec": {"containers": list(containers) or [app(**TCP_READY)], **spec}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {"replicas": replicas, "selector": {"matchLabels": labels},
                     "template": template}}


def ready_pods(ns, name, count=1):
    """Waits until the Deployment has exactly that many pods, all ready."""
    def check():
        pods = ns.list("pods", f"app={name}")
        assert [condition(p).get("status") for p in pods] == ["True"] * count, pods
        assert not any("deletionTimestamp" in p["metadata"] for p in pods), pods
        return pods
    return until(check, f"{count} ready pods of {name}")


def container_status(ns, name, matches):
    """Waits until the status of the Pod's first container matches, and returns it."""
    def check():
        statuses = ns.get("pods", name).get("status", {}).get("containerStatuses")
        assert statuses and matches(statuses[0]), statuses
        return statuses[0]
    return until(check, f"the status of {name}")


def waiting(reason):
    return lambda status: status["state"].get("waiting", {}).get("reason") == reason


def run(ns, name, *containers, phase="Succeeded", **spec):
    """Runs a Pod to its end, and returns its log."""
    ns.create(pod(name, *containers, restartPolicy="Never", **spec))

    def ended():
        status = ns.get("pods", name).get("status", {})
        assert status.get("phase") in ("Succeeded", "Failed"), status
        return status
    status = until(ended, f"{name} to end")
    log = ns.logs(name)
    assert status["phase"] == phase, (log, status)
    return log
