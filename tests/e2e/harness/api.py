"""A small client of the Kubernetes API."""
import base64
import contextlib
import functools
import http.client
import json
import ssl
from urllib.parse import urlencode, urlsplit

import yaml

MERGE_PATCH = "application/merge-patch+json"


class ApiError(Exception):
    def __init__(self, status):
        super().__init__(f"{status['code']} {status['reason']}: {status['message']}")
        self.status, self.code, self.message = status, status["code"], status["message"]
        self.fields = [cause.get("field") for cause in status.get("details", {}).get("causes", [])]


def read_response(connection):
    """The response, with `body`, and `text` where that is text."""
    response = connection.getresponse()
    response.body = response.read()
    response.text = response.body.decode(errors="replace")
    return response


class Api:
    """A `kind` is a plural or a short name, as kubectl takes it: "ksvc", "pods", "kingress"."""

    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self.address = urlsplit(cluster["server"]).netloc
        self.token = config["users"][0]["user"]["token"]
        self.tls = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())

    @contextlib.contextmanager
    def send(self, method, path, body=None, headers=None, **query):
        connection = http.client.HTTPSConnection(self.address, context=self.tls, timeout=60)
        with contextlib.closing(connection):
            connection.request(
                method, path + (f"?{urlencode(query)}" if query else ""),
                json.dumps(body) if isinstance(body, (dict, list)) else body,
                {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json",
                 **(headers or {})})
            yield connection

    def raw(self, *args, **kwargs):
        with self.send(*args, **kwargs) as connection:
            return read_response(connection)

    def call(self, *args, **kwargs):
        response = self.raw(*args, **kwargs)
        if response.status >= 400:
            raise ApiError(json.loads(response.body))
        return json.loads(response.body)

    @functools.cached_property
    def resources(self):
        found = {}
        groups = self.call("GET", "/apis")["groups"]
        for version in ["v1"] + [v["groupVersion"] for g in groups for v in g["versions"]]:
            base = "/api/v1" if version == "v1" else f"/apis/{version}"
            for resource in self.call("GET", base)["resources"]:
                for name in (resource["name"], f"{version} {resource['kind']}",
                             *resource.get("shortNames", [])):
                    found.setdefault(name, {**resource, "base": base})
        return found

    def path(self, kind, name=None, ns=None):
        """`kind` may also be an object, which then supplies the namespace if it has one."""
        if isinstance(kind, dict):
            ns = kind.get("metadata", {}).get("namespace", ns)
            kind = f"{kind['apiVersion']} {kind['kind']}"
        resource = self.resources[kind]
        scope = f"/namespaces/{ns}" if resource["namespaced"] and ns else ""
        return f"{resource['base']}{scope}/{resource['name']}" + (f"/{name}" if name else "")
