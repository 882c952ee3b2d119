"""The memory that knap keeps for a connection which has had an answer and stays open."""
import contextlib
import resource
import select
import socket
from pathlib import Path

from memory import total_mb
from proxies import Proxy, knap_with_app, serve_app
from result import Result
from rig import GREETING, own_processes

CONNECTIONS = 10_000
AT_ONCE = 100


def open_some(knap: Proxy, stack: contextlib.ExitStack) -> list[socket.socket]:
    clients = [stack.enter_context(socket.create_connection(("127.0.0.1", knap.port), 30))
               for _ in range(AT_ONCE)]
    for client in clients:
        client.sendall(f"GET / HTTP/1.1\r\nHost: {knap.host}\r\n\r\n".encode())
    for client in clients:
        answer = client.recv(4096)
        assert answer.endswith(GREETING), answer
    return clients


def measure(folder: Path) -> Result:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with knap_with_app(folder, workers=2) as ns, contextlib.ExitStack() as stack:
        knap = serve_app(ns, "hello")
        pids, closed = own_processes(knap.pid), select.poll()
        before = total_mb(pids, "Pss")
        for _ in range(CONNECTIONS // AT_ONCE):
            for client in open_some(knap, stack):
                closed.register(client, select.POLLIN)
        added = total_mb(pids, "Pss") - before
        assert not closed.poll(0), "knap has closed idle connections"
    return Result(f"Memory for each of {CONNECTIONS:,} idle connections", "KB",
                  {"knap": [added * 1000 / CONNECTIONS]}, 2,
                  "PSS, which leaves out the kernel's memory for the sockets")
