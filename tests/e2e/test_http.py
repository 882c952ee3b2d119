"""The HTTP of the gateway and of the API server, as raw sockets and real clients meet it."""
import hashlib
import http.client
import random
import re
import socket
import subprocess

import h2.connection
import h2.events
import pytest

GET = "GET /count HTTP/1.1\r\nHost: HOST\r\n"
POST = "POST /count HTTP/1.1\r\nHost: HOST\r\n"
CHUNKED = "POST /sh HTTP/1.1\r\nHost: HOST\r\nTransfer-Encoding: chunked\r\n\r\n"

REFUSED = {
    "length and chunks": (400, POST + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n"),
    "two lengths": (400, POST + "Content-Length: 0\r\nContent-Length: 5\r\n\r\n"),
    "signed length": (400, POST + "Content-Length: +0\r\n\r\n"),
    "unknown coding": (400, POST + "Transfer-Encoding: xchunked\r\n\r\n"),
    "chunks in HTTP/1.0": (400, "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
    "bare LF": (400, GET + "A: b\nC: d\r\n\r\n"),
    "bare CR": (400, GET + "A: b\rC: d\r\n\r\n"),
    "NUL": (400, GET + "A: b\0\r\n\r\n"),
    "folded line": (400, GET + "A: b\r\n c\r\n\r\n"),
    "space before colon": (400, POST + "Content-Length : 0\r\n\r\n"),
    "no host": (400, "GET /count HTTP/1.1\r\n\r\n"),
    "two hosts": (400, GET + "Host: other\r\n\r\n"),
    "space in target": (400, "GET /count x HTTP/1.1\r\nHost: HOST\r\n\r\n"),
    "chunk size": (400, CHUNKED + "0x1\r\n#\r\n0\r\n\r\n"),
    "long chunk": (400, CHUNKED + "1\r\n##\r\n0\r\n\r\n"),
    "LF in chunk extension": (400, CHUNKED + "1;a\n#\r\n0\r\n\r\n"),
    "TLS": (400, "\x16\x03\x01\x02\x00"),
    "long target": (414, "GET /" + "a" * 70000),
    "large head": (431, GET + "A: " + "a" * 70000 + "\r\n\r\n"),
    "CONNECT": (501, "CONNECT HOST:80 HTTP/1.1\r\nHost: HOST\r\n\r\n"),
    "version": (505, "GET /count HTTP/4.0\r\nHost: HOST\r\n\r\n"),
}


@pytest.fixture(scope="module")
def host(knap):
    """The host of a Service with one pod."""
    ns = knap.namespace()
    ns.deploy("app", scaling={"min-scale": 1, "max-scale": 1})
    yield ns.host("app")
    ns.delete("namespaces", ns.name)


@pytest.fixture
def client(knap, host):
    """Runs a program with the URL of a path as its last argument, and returns what it prints."""
    def run(*args, body=None):
        *command, path = args
        field = "Host" if command[0] == "curl" else ":authority"
        return subprocess.run(
            [*command, "-H", f"{field}: {host}", f"http://127.0.0.1:{knap.port}{path}"],
            input=body, stdout=subprocess.PIPE, check=True, timeout=60).stdout
    return run


def dial(knap):
    return socket.create_connection(("127.0.0.1", knap.port), timeout=30)


def converse(knap, host, text):
    """Sends the text, and returns all that comes before the gateway closes the connection."""
    with dial(knap) as sock, sock.makefile("rb") as answer:
        sock.sendall(text.replace("HOST", host).encode("latin-1"))
        return answer.read().decode()


def statuses(answer):
    return [int(status) for status in re.findall(r"HTTP/1\.1 (\d{3}) ", answer)]


def test_malformed_requests_are_refused_and_nothing_behind_them_runs(knap, host):
    before = int(knap.request(host, "/count").text)
    for name, (status, text) in REFUSED.items():
        answer = converse(knap, host, text + GET + "\r\n")
        assert statuses(answer) == [status], name
        assert "\r\nKnap-Reason: " in answer and "\r\nConnection: close\r\n" in answer, name
    assert int(knap.request(host, "/count").text) == before + 1


def test_pipelined_requests_are_answered_in_order(knap, host):
    answer = converse(knap, host, "GET /?sleep=50&status=201 HTTP/1.1\r\nHost: HOST\r\n\r\n"
                                  "HEAD /?status=202 HTTP/1.1\r\nHost: HOST\r\n\r\n"
                                  "GET / HTTP/1.1\r\nHost: unknown\r\n\r\n"
                                  "GET http://HOST/ HTTP/1.1\r\nHost: unknown\r\n"
                                  "Connection: close\r\n\r\n")
    assert statuses(answer) == [201, 202, 404, 200]
    assert answer.count("Hello") == 2


def test_http10_gets_a_streamed_body_without_chunks(knap, host):
    answer = converse(knap, host, "GET /drip?n=2&ms=1 HTTP/1.0\r\nHost: HOST\r\n\r\n")
    assert answer.endswith("\r\n\r\ndata: 0\n\ndata: 1\n\n")


def test_the_client_is_told_to_continue(knap, host):
    with dial(knap) as sock:
        sock.sendall(f"PUT /echo HTTP/1.1\r\nHost: {host}\r\nExpect: 100-continue\r\n"
                     "Content-Length: 4\r\n\r\n".encode())
        assert sock.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL) == b"HTTP/1.1 100"
        sock.sendall(b"body")
        with http.client.HTTPResponse(sock) as response:
            response.begin()
            assert response.read() == b"body"


def test_connection_fields_stay_on_their_connection(client):
    seen = client("curl", "-sS", "--http2", "-H", "Connection: X-Secret", "-H", "X-Secret: 1",
                  "-H", "Keep-Alive: 5", "-H", "X-Kept: 1", "/request").decode().lower()
    assert "x-kept: 1" in seen
    assert not re.search("x-secret|keep-alive|upgrade|http2-settings", seen)


@pytest.mark.parametrize("command", [
    ["curl", "-sS", "--data-binary", "@-"],
    ["curl", "-sS", "-T-"],
    ["curl", "-sS", "--http2-prior-knowledge", "--data-binary", "@-"],
    ["nghttp", "--no-content-length", "-d-"],
], ids=["sized", "chunked", "curl-h2", "nghttp"])
def test_a_body_comes_back_unchanged(client, command):
    body = random.randbytes(3 << 20)
    echo = client(*command, "/echo", body=body)
    assert hashlib.sha256(echo).digest() == hashlib.sha256(body).digest()


@pytest.mark.parametrize("version", ["--http1.1", "--http2-prior-knowledge"])
def test_a_refusal_reaches_a_client_that_is_still_sending(knap, version):
    result = knap.run("curl", "-sS", version, "-H", "Expect:", "--data-binary", "@-",
                      f"http://127.0.0.1:{knap.port}/", input="x" * (8 << 20))
    assert result.stdout.startswith("No route serves")


def test_many_streams_share_a_connection(client):
    report = client("h2load", "-n300", "-c2", "-m20", "/").decode()
    assert "300 succeeded" in report and "300 2xx" in report


def test_a_reset_stream_leaves_the_connection_usable(knap, host):
    session = h2.connection.H2Connection()
    session.initiate_connection()

    def ask(stream, path, *fields):
        session.send_headers(stream, [(":method", "GET"), (":scheme", "http"), (":path", path),
                                      (":authority", host), *fields], end_stream=True)

    with dial(knap) as sock:
        def first_data(stream):
            while True:
                sock.sendall(session.data_to_send())
                data = sock.recv(65536)
                assert data, "the gateway closed the connection"
                for event in session.receive_data(data):
                    if isinstance(event, h2.events.DataReceived) and event.stream_id == stream:
                        return event.data

        ask(1, "/drip?n=1000&ms=50")
        assert first_data(1).startswith(b"data: 0")
        session.reset_stream(1)
        ask(3, "/request", ("cookie", "a=1"), ("cookie", "b=2"))
        assert b"\r\ncookie: a=1; b=2\r\n" in first_data(3)


@pytest.mark.parametrize("flags, version", [
    (["--http1.1"], "1.1"), (["--http2"], "2"), (["--no-alpn", "--tls-max", "1.2"], "1.1")])
def test_the_api_server_negotiates_its_version(knap, flags, version):
    result = knap.run("curl", "-sSk", "-o", "/dev/null", "-w", "%{http_version} %{http_code}",
                      *flags, f"https://127.0.0.1:{knap.api_port}/api")
    assert result.stdout == f"{version} 401"
