"""gRPC, WebSocket, server-sent events and large bodies, through the gateway to real pods."""
import asyncio
import contextlib
import hashlib
import json
import os
import queue
import re
import threading
from pathlib import Path

import grpc
import pytest
import websockets

from harness import streams
from harness.host import until

pytestmark = pytest.mark.both_modes

MIB = 1024 * 1024


def test_grpc(knap, ns):
    streams.install(knap)
    ns.deploy("rpc", container=streams.GRPC)
    with streams.grpc_channel(knap, ns.host("rpc")) as channel:
        large = os.urandom(5 * MIB)
        reply, call = channel.unary_unary("/knap.Test/Echo").with_call(large, timeout=60)
        assert reply == large
        assert dict(call.trailing_metadata())["x-size"] == str(len(large))

        with pytest.raises(grpc.RpcError) as failed:
            channel.unary_unary("/knap.Test/Fail")(b"no such thing", timeout=60)
        assert failed.value.code() == grpc.StatusCode.NOT_FOUND
        assert failed.value.details() == "no such thing"

        # Each piece is sent only once the last has come back, so any buffering hangs this.
        outgoing = queue.Queue()
        replies = channel.stream_stream("/knap.Test/Chat")(iter(outgoing.get, None), timeout=60)
        for piece in b"a", b"bc", b"def":
            outgoing.put(piece)
            assert next(replies) == piece
        outgoing.put(None)
        assert list(replies) == []

    local = f"rpc.{ns.name}.svc.cluster.local:80"
    with streams.grpc_channel(knap, local, internal=True) as channel:
        assert channel.unary_unary("/knap.Test/Echo")(b"hi", timeout=60) == b"hi"
    with streams.grpc_channel(knap, local) as channel, pytest.raises(grpc.RpcError) as failed:
        channel.unary_unary("/knap.Test/Echo")(b"hi", timeout=60)
    assert "No route serves the host" in failed.value.details()
    assert dict(failed.value.trailing_metadata())["knap-reason"] == "UnknownHost"

    # The port's name decides the protocol at the app, whatever the client speaks.
    response = ns.request("rpc", "/knap.Test/Echo", method="POST", body=b"\0\0\0\0\2hi",
                          headers={"Content-Type": "application/grpc", "TE": "trailers"})
    assert (response.status, response.body) == (200, b"\0\0\0\0\2hi")


def test_websocket(knap, ns):
    streams.install(knap)
    ns.deploy("echo", container=streams.WEBSOCKET, timeoutSeconds=3, responseStartTimeoutSeconds=2)
    mapped = f"chat.{ns.name}.example"
    ns.create({"apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping",
               "metadata": {"name": mapped},
               "spec": {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service",
                                "name": "echo"}}})
    ns.wait("dm", mapped)

    async def talk(host):
        async with streams.websocket(knap, host, "/head") as socket:
            assert json.loads(await socket.recv())["host"] == host
            await asyncio.sleep(3.5)  # past both timeouts
            for message in "hello", os.urandom(2 * MIB):
                await socket.send(message)
                assert await socket.recv() == message
        assert socket.close_code == 1000

    async def both():
        await asyncio.gather(talk(ns.host("echo")), talk(mapped))

    asyncio.run(both())


def test_the_idle_timeout_ends_only_a_silent_websocket(knap, ns):
    streams.install(knap)
    ns.deploy("echo", container=streams.WEBSOCKET, idleTimeoutSeconds=2)

    async def talk():
        async with streams.websocket(knap, ns.host("echo")) as socket:
            for _ in range(10):
                await socket.send("still here")
                assert await socket.recv() == "still here"
                await asyncio.sleep(0.25)
            with pytest.raises(websockets.ConnectionClosedError):
                await asyncio.wait_for(socket.recv(), 60)

    asyncio.run(talk())


def peak_memory(knap):
    status = Path(f"/proc/{knap.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def test_pieces_arrive_as_they_are_sent(knap, ns):
    ns.deploy("app")
    with contextlib.closing(knap.connect()) as connection:
        # The second event is an hour away, so the first cannot be waiting for it.
        connection.request("GET", "/drip?n=2&ms=3600000", headers={"Host": ns.host("app")})
        assert connection.getresponse().readline().startswith(b"data:")
    with contextlib.closing(knap.connect()) as connection:
        connection.request("POST", "/echo", None,
                           {"Host": ns.host("app"), "Transfer-Encoding": "chunked"})
        connection.send(b"4\r\none\n\r\n")
        response = connection.getresponse()
        assert response.readline() == b"one\n"
        connection.send(b"4\r\ntwo\n\r\n0\r\n\r\n")
        assert response.read() == b"two\n"


def test_a_large_body_passes_unchanged_in_constant_memory(own_knap):
    knap = own_knap(start=False)
    knap.env["ASAN_OPTIONS"] = knap.env.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
    knap.start().import_image()
    ns = knap.namespace("default")
    ns.deploy("app")
    assert ns.request("app").status == 200
    before, block, count = peak_memory(knap), os.urandom(MIB), 128
    sent, received, progress = hashlib.md5(), hashlib.md5(), []

    with contextlib.closing(knap.connect()) as connection:
        def upload():
            for number in range(count):
                piece = block[number:] + block[:number]
                sent.update(piece)
                connection.send(piece)
                progress.append(number)

        connection.request("POST", "/echo", None,
                           {"Host": ns.host("app"), "Content-Length": str(count * MIB)})
        uploader = threading.Thread(target=upload)
        uploader.start()

        # Nobody reads the echo yet, so the upload has to come to a halt.
        def stalled():
            seen = len(progress)
            uploader.join(0.3)
            return seen and seen == len(progress)

        until(stalled, "backpressure")
        assert len(progress) < count
        response = connection.getresponse()
        while piece := response.read(MIB):
            received.update(piece)
        uploader.join()
    assert received.digest() == sent.digest()
    assert peak_memory(knap) - before < 16 * MIB
