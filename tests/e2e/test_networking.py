"""DNS, core Services and the gateway's address. The host's resolver is one that runs here."""
import contextlib
import http.client
import socket
import socketserver
import struct
import subprocess
import threading

import pytest

from conftest import serving
from harness.host import until
from harness.workloads import TCP_READY, app, core, deployment, ready_pods, run, script

OUTSIDE_IP = "192.0.2.7"


def question(name):
    labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    return labels + b"\0\0\1\0\1"


def resolve(query):
    """Knows one name."""
    if query[12:] != question("outside.test"):
        return query[:2] + b"\x81\x83" + query[4:]
    record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(OUTSIDE_IP)
    return query[:2] + b"\x81\x80\0\1\0\1\0\0\0\0" + query[12:] + record


def framed(message):
    return struct.pack("!H", len(message)) + message


def read_framed(stream):
    return stream.read(*struct.unpack("!H", stream.read(2)))


class OverUdp(socketserver.DatagramRequestHandler):
    def handle(self):
        self.wfile.write(resolve(self.rfile.read()))


class OverTcp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(framed(resolve(read_framed(self.rfile))))


@pytest.fixture(scope="module")
def knap(tmp_path_factory):
    """Nothing listens at the first name server, so every forwarded query has to move on."""
    settings = tmp_path_factory.mktemp("dns") / "resolv.conf"
    settings.write_text("nameserver 127.0.0.54\nnameserver 127.0.0.53\n")
    with contextlib.ExitStack() as stack:
        subprocess.run(["mount", "--bind", settings, "/etc/resolv.conf"], check=True)
        stack.callback(subprocess.run, ["umount", "/etc/resolv.conf"], check=True)
        for kind, handler in (socketserver.UDPServer, OverUdp), (socketserver.TCPServer, OverTcp):
            server = stack.enter_context(kind(("127.0.0.53", 53), handler))
            threading.Thread(target=server.serve_forever, args=[0.1]).start()
            stack.callback(server.shutdown)
        yield stack.enter_context(serving())


def gateway_ip(knap):
    def address():
        kourier = knap.namespace("knative-serving-ingress").get("services", "kourier")
        return kourier.get("status", {}).get("loadBalancer", {}).get("ingress")
    [ingress] = until(address, "kourier's address")
    return ingress["ip"]


def get(ip, port, path="/", **headers):
    with contextlib.closing(http.client.HTTPConnection(ip, port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.headers["X-Pod"], response.read()


def test_pods_call_services_by_every_form_of_their_name(ns):
    ns.deploy("back", env={"TARGET": "back"})
    forms = [f"back.{ns.name}", f"back.{ns.name}.svc", f"back.{ns.name}.svc.cluster.local"]
    calls = "; ".join(f"wget -qO- http://{form}" for form in forms)
    assert run(ns, "caller", script(calls)).count("Hello back!") == len(forms)


def test_kourier_answers_on_port_80(ns):
    ns.deploy("web")
    assert b"Hello" in get(gateway_ip(ns.knap), 80, Host=ns.host("web"))[1]


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_other_names_go_to_the_hosts_resolver(ns, transport):
    alias = {"type": "ExternalName", "externalName": "outside.test"}
    ns.create(core("Service", "away", spec=alias))
    kind = socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM
    with socket.socket(type=kind) as client, client.makefile("rb") as stream:
        client.settimeout(30)
        client.connect((gateway_ip(ns.knap), 53))

        def ask(name):
            query = b"id\1\0\0\1\0\0\0\0\0\0" + question(name)
            client.send(query if transport == "udp" else framed(query))
            reply = client.recv(512) if transport == "udp" else read_framed(stream)
            return reply[3] & 15, reply[7], socket.inet_ntoa(reply[-4:]) if reply[7] else None

        assert ask("outside.test") == (0, 1, OUTSIDE_IP)
        assert ask("unknown.test") == ask(f"none.{ns.name}.svc.cluster.local") == (3, 0, None)
        until(lambda: ask(f"away.{ns.name}.svc.cluster.local") == (0, 2, OUTSIDE_IP))


def test_a_database_stands_beside_the_services(ns):
    ns.create(deployment("db", app(ports=[{"name": "sql", "containerPort": 8080}], **TCP_READY),
                         replicas=2))
    ports = [{"port": 543, "targetPort": "sql"}]
    ns.create(core("Service", "db", spec={"selector": {"app": "db"}, "ports": ports}))
    ns.create(core("Service", "peers", spec={"selector": {"app": "db"}, "clusterIP": "None"}))
    pods = {p["metadata"]["name"]: p["status"]["podIP"] for p in ready_pods(ns, "db", 2)}

    def endpoints(name):
        subsets = (ns.get("endpoints", name) or {}).get("subsets", [{}])
        return {address["ip"] for address in subsets[0].get("addresses", [])}
    until(lambda: endpoints("db") == endpoints("peers") == set(pods.values()))
    ip = ns.get("services", "db")["spec"]["clusterIP"]

    calls = "echo $DB_PORT; wget -qO- db:543/bytes?n=5000000 | wc -c; wget -qO- peers:8080"
    assert run(ns, "client", script(calls)).split()[:3] == [f"tcp://{ip}:543", "5000000", "Hello"]
    assert {get(ip, 543)[0] for _ in range(4)} == set(pods)
    with socket.create_connection((ip, 543), timeout=30) as client:
        client.sendall(b"GET /?sleep=50 HTTP/1.1\r\nHost: db\r\n\r\n")
        client.shutdown(socket.SHUT_WR)
        assert b"Hello" in client.makefile("rb").read(), "a half-close must not cut the answer"

    ns.patch("deployments", "db", {"spec": {"replicas": 0}})
    until(lambda: not endpoints("db"))
    with pytest.raises(ConnectionError):
        get(ip, 543)


def test_host_aliases_and_resolver_settings(ns):
    log = run(ns, "custom", script("grep friend /etc/hosts; hostname; cat /etc/resolv.conf"),
              hostname="me", hostAliases=[{"ip": OUTSIDE_IP, "hostnames": ["friend"]}],
              dnsPolicy="None", dnsConfig={"nameservers": ["127.0.0.1"]})
    assert log.split() == [OUTSIDE_IP, "friend", "me", "nameserver", "127.0.0.1"]
