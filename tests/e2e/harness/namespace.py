"""Objects and requests of one namespace, as a user sees them."""
import contextlib
import json
from urllib.parse import urlsplit

from .api import MERGE_PATCH, ApiError
from .host import until
from .images import APP

# Pods go a few seconds after the last request.
QUICK = {"window": "6s"}


def service(name, env=None, scaling=None, container=None, traffic=None, **revision):
    """A Service that runs the test app. `scaling` holds autoscaling annotations without their
    prefix, `container` more fields of the container, and `revision` more of the template's spec."""
    annotations = {f"autoscaling.knative.dev/{k}": str(v) for k, v in (scaling or {}).items()}
    variables = [{"name": key, "value": str(value)} for key, value in (env or {}).items()]
    template = {
        "metadata": {"annotations": annotations},
        "spec": {"containers": [{"image": APP, "env": variables, **(container or {})}], **revision},
    }
    return {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"template": template, **({"traffic": traffic} if traffic else {})}}


def condition(obj, kind="Ready"):
    """That condition of the object, or an empty dict."""
    conditions = (obj or {}).get("status", {}).get("conditions", [])
    return next((c for c in conditions if c["type"] == kind), {})


class Namespace:
    def __init__(self, knap, name):
        self.knap, self.name = knap, name

    def path(self, kind, name=None):
        return self.knap.api.path(kind, name, self.name)

    def create(self, obj, **query):
        return self.knap.api.call("POST", self.path(obj), obj, **query)

    def replace(self, obj, **query):
        return self.knap.api.call("PUT", self.path(obj, obj["metadata"]["name"]), obj, **query)

    def patch(self, kind, name, patch, content_type=MERGE_PATCH, **query):
        return self.knap.api.call("PATCH", self.path(kind, name), patch,
                                  {"Content-Type": content_type}, **query)

    def delete(self, kind, name, **options):
        return self.knap.api.call("DELETE", self.path(kind, name), options or None)

    def get(self, kind, name):
        """None if it is absent."""
        try:
            return self.knap.api.call("GET", self.path(kind, name))
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def list(self, kind, labels=""):
        return self.knap.api.call("GET", self.path(kind), labelSelector=labels)["items"]

    @contextlib.contextmanager
    def watch(self, kind, headers=None, **query):
        """Yields an iterator over the events."""
        with self.knap.api.send("GET", self.path(kind), None, headers, watch=1, **query) as stream:
            response = stream.getresponse()
            assert response.status == 200, response.read()
            yield map(json.loads, response)

    def wait(self, kind, name, status="True", type="Ready", reason=None, timeout=60):
        """Returns the object once its current generation has that condition."""
        def check():
            obj = self.get(kind, name)
            assert obj, "no such object"
            seen, generation = obj.get("status", {}), obj["metadata"].get("generation")
            found = condition(obj, type)
            assert seen.get("observedGeneration", generation) == generation, seen
            assert found.get("status") == status and reason in (None, found.get("reason")), seen
            return obj
        return until(check, f"{kind}/{name} to have {type}={status}", timeout)

    def deploy(self, name, **fields):
        """Creates service(name, **fields), or gives that spec to the one that exists. Returns it
        once it is ready."""
        obj = service(name, **fields)
        if self.get("ksvc", name):
            self.patch("ksvc", name, [{"op": "replace", "path": "/spec", "value": obj["spec"]}],
                       "application/json-patch+json")
        else:
            self.create(obj)
        return self.wait("ksvc", name)

    def pods(self, service_name):
        return self.list("pods", f"serving.knative.dev/service={service_name}")

    def logs(self, pod, **query):
        return self.knap.api.raw("GET", self.path("pods", f"{pod}/log"), **query).text

    def host(self, name):
        """Where a Service answers with the default domain settings."""
        return f"{name}.{self.name}.localhost"

    def request(self, name, path="/", **kwargs):
        """Calls the Service of that name, or a URL, through the gateway."""
        host = urlsplit(name).netloc if "://" in name else self.host(name)
        return self.knap.request(host, path, **kwargs)

    @contextlib.contextmanager
    def hold(self, name):
        """Keeps a request open at a pod, whose name it yields. The request must end well."""
        with contextlib.closing(self.knap.connect()) as connection:
            connection.request("POST", "/echo", None,
                               {"Host": self.host(name), "Transfer-Encoding": "chunked"})
            connection.send(b"1\r\na\r\n")
            response = connection.getresponse()
            assert response.read(1) == b"a"
            yield response.headers["X-Pod"]
            connection.send(b"1\r\nb\r\n0\r\n\r\n")
            assert response.read() == b"b"

    def sh(self, name, script, check=True):
        """Runs a shell script in a pod of the Service, and returns its output."""
        response = self.request(name, "/sh", method="POST", body=script)
        assert response.status == 200, response.text
        assert not check or response.headers["X-Exit-Code"] == "0", response.text
        return response.text

    def kubectl(self, *args, **kwargs):
        return self.knap.kubectl(*args, "-n", self.name, **kwargs)

    def cli(self, *args, **kwargs):
        return self.knap.cli(*args, "-n", self.name, **kwargs)
