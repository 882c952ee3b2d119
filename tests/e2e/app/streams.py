"""The app for what app.c does not speak. Its argument is the protocol to serve on $PORT.

websocket   echoes each message; the path /head first sends the request's headers as JSON
grpc        service knap.Test, on raw bytes, and grpc.health.v1.Health:
              Echo    unary; sets the trailer x-size
              Chat    echoes a stream
              Fail    ends with NOT_FOUND and the request as its message
              Sleep   answers after that many seconds
              Health  makes Check say SERVING for b"1", which is the start, or NOT_SERVING for b"2"
"""
import asyncio
import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from websockets.legacy.server import serve


async def serve_websocket(port):
    async def echo(socket):
        if socket.path == "/head":
            await socket.send(json.dumps(dict(socket.request_headers)))
        async for message in socket:
            await socket.send(message)

    async with serve(echo, "0.0.0.0", port, max_size=None, ping_interval=None, compression=None):
        await asyncio.Future()


def serve_grpc(port):
    health = [1]

    def echo(request, context):
        context.set_trailing_metadata([("x-size", str(len(request)))])
        return request

    def set_health(request, _):
        health[0] = int(request)
        return b""

    unary = grpc.unary_unary_rpc_method_handler
    server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.max_receive_message_length", -1)])
    server.add_generic_rpc_handlers([
        grpc.method_handlers_generic_handler("knap.Test", {
            "Echo": unary(echo),
            "Chat": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests),
            "Fail": unary(lambda text, call: call.abort(grpc.StatusCode.NOT_FOUND, text.decode())),
            "Sleep": unary(lambda seconds, _: time.sleep(float(seconds)) or b""),
            "Health": unary(set_health),
        }),
        grpc.method_handlers_generic_handler("grpc.health.v1.Health", {
            "Check": unary(lambda *_: bytes([0x08, health[0]])),  # protobuf field 1, the status
        }),
    ])
    server.add_insecure_port(f"0.0.0.0:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if sys.argv[1] == "grpc":
        serve_grpc(int(os.environ["PORT"]))
    else:
        asyncio.run(serve_websocket(int(os.environ["PORT"])))
