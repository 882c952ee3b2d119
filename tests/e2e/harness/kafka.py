"""librdkafka's mock cluster on real sockets, a client that speaks Kafka's protocol itself, and a
front that adds what the mock lacks: TLS, SASL, and the creation of topics and deletion of groups.

The formats are those of kafka.apache.org/protocol, in their oldest versions."""
import base64
import contextlib
import ctypes
import hashlib
import hmac
import io
import socket
import socketserver
import struct
import sys
import threading

from .host import free_port

PRODUCE, FETCH, METADATA, OFFSET_FETCH = 0, 1, 3, 9
SASL_HANDSHAKE, API_VERSIONS, CREATE_TOPICS, SASL_AUTHENTICATE, DELETE_GROUPS = 17, 18, 19, 36, 42
UNKNOWN_TOPIC, TOO_LARGE, AUTHENTICATION_FAILED = 3, 10, 58
BROKER = 1


def pack(form, *values):
    return struct.pack(f">{form}", *values)


def string(text):
    return pack("h", len(text)) + text.encode()


def sized(data):
    return pack("i", len(data)) + data


def varint(number):
    number, out = (number << 1) ^ (number >> 63), b""
    while number > 127:
        number, out = number >> 7, out + bytes([number & 127 | 128])
    return out + bytes([number])


def varbytes(data):
    return varint(-1) if data is None else varint(len(data)) + data


class Reader(io.BytesIO):
    def take(self, form):
        values = struct.unpack(f">{form}", self.read(struct.calcsize(f">{form}")))
        return values if len(values) > 1 else values[0]

    def string(self):
        return self.read(max(self.take("h"), 0)).decode()

    def sized(self):
        return self.read(max(self.take("i"), 0))

    def varint(self):
        number = shift = 0
        while True:
            byte = self.take("B")
            number, shift = number | (byte & 127) << shift, shift + 7
            if byte < 128:
                return (number >> 1) ^ -(number & 1)

    def varbytes(self):
        size = self.varint()
        return None if size < 0 else self.read(size)


def read_frame(stream):
    head = stream.read(4)
    if len(head) < 4:
        raise ConnectionResetError
    return stream.read(*struct.unpack(">i", head))


def record(value, key=None, **headers):
    """Underscores in a header's name stay; pass others with ** and a dict."""
    return {"value": value, "key": key, "headers": headers}


class Kafka(contextlib.ExitStack):
    """One broker. A topic that is asked for comes into being, unless it is hidden."""

    def __enter__(self):
        self.lib = ctypes.CDLL("librdkafka.so.1")
        for name in "conf_new", "new", "mock_cluster_new":
            getattr(self.lib, f"rd_kafka_{name}").restype = ctypes.c_void_p
        self.lib.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        conf, error = ctypes.c_void_p(self.lib.rd_kafka_conf_new()), ctypes.c_buffer(256)
        self.lib.rd_kafka_conf_set(conf, b"log_level", b"0", error, len(error))
        handle = ctypes.c_void_p(self.lib.rd_kafka_new(0, conf, error, len(error)))
        self.callback(self.lib.rd_kafka_destroy, handle)
        self.cluster = ctypes.c_void_p(self.lib.rd_kafka_mock_cluster_new(handle, 1))
        self.callback(self.mock, "cluster_destroy")
        self.address = self.mock("cluster_bootstraps").decode()
        self.port = int(self.address.split(":")[1])
        return self

    def mock(self, function, *args):
        return getattr(self.lib, f"rd_kafka_mock_{function}")(self.cluster, *args)

    def create(self, topic, partitions=1):
        assert self.mock("topic_create", topic.encode(), partitions, 1) == 0

    def hide(self, topic, hidden=True):
        self.mock("topic_set_error", topic.encode(), UNKNOWN_TOPIC if hidden else 0)

    def set_up(self, up):
        assert self.mock("broker_set_up" if up else "broker_set_down", BROKER) == 0

    def refuse_next(self, api, code):
        self.mock("push_request_errors", api, ctypes.c_size_t(1), code)

    def call(self, api, version, body):
        with socket.create_connection(("127.0.0.1", self.port), 60) as connection:
            connection.sendall(sized(pack("hhi", api, version, 0) + string("test") + body))
            with connection.makefile("rb") as stream:
                return Reader(read_frame(stream)[4:])

    def produce(self, topic, *records, partition=0):
        """One batch. A None among the records is an offset that compaction has emptied."""
        body = b""
        for delta, item in enumerate(records):
            if item is not None:
                item = record(item) if isinstance(item, bytes) else item
                headers = [varbytes(k.encode()) + varbytes(v.encode())
                           for k, v in item["headers"].items()]
                body += varbytes(b"\0" + varint(0) + varint(delta) + varbytes(item["key"]) +
                                 varbytes(item["value"]) + varint(len(headers)) + b"".join(headers))
        # The mock advances by the count, and neither it nor the client checks the CRC.
        batch = pack("q", 0) + sized(pack("ibIhiqqqhii", 0, 2, 0, 0, len(records) - 1, 1000, 1000,
                                          -1, -1, -1, len(records)) + body)
        answer = self.call(PRODUCE, 3, pack("hhii", -1, 1, 10000, 1) + string(topic) +
                           pack("ii", 1, partition) + sized(batch))
        answer.take("i"), answer.string()
        assert answer.take("iih")[2] == 0

    def read(self, topic, offset=0, partition=0):
        """The records from that offset on."""
        answer = self.call(FETCH, 4, pack("iiiibi", -1, 0, 0, 1 << 24, 0, 1) + string(topic) +
                           pack("iiqi", 1, partition, offset, 1 << 24))
        answer.take("ii"), answer.string(), answer.take("iihqqi")
        batch, records = Reader(answer.sized()), []
        for _ in range(batch.take("qiibIhiqqqhii")[-1] if batch.getvalue() else 0):
            item = Reader(batch.varbytes())
            item.take("b"), item.varint(), item.varint()
            key, value = item.varbytes(), item.varbytes()
            headers = [(item.varbytes().decode(), item.varbytes().decode())
                       for _ in range(item.varint())]
            records.append(record(value, key, **dict(headers)))
        return records and records + self.read(topic, offset + len(records), partition)

    def committed(self, group, topic, partition=0):
        """-1 if there is no offset."""
        answer = self.call(OFFSET_FETCH, 1, string(group) + pack("i", 1) + string(topic) +
                           pack("ii", 1, partition))
        answer.take("i"), answer.string()
        return answer.take("iiq")[2]


def with_apis(answer, keys):
    rows = [pack("hhh", key, 0, key == SASL_HANDSHAKE) for key in keys]
    count = Reader(answer[6:]).take("i") + len(rows)
    return answer[:6] + pack("i", count) + b"".join(rows) + answer[10:]


def with_controller(metadata):
    """The mock names none. In version 2 it follows the one broker and the cluster's id."""
    head = Reader(metadata)
    head.take("iii"), head.string(), head.take("i"), head.string(), head.string()
    return metadata[:head.tell()] + pack("i", BROKER) + metadata[head.tell() + 4:]


class Session(socketserver.StreamRequestHandler):
    """One client of a Front. Like a real broker, it answers one request at a time."""

    def setup(self):
        self.front, self.logged_in = self.server, False
        if self.front.tls:
            self.request = self.front.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def handle(self):
        own = {SASL_HANDSHAKE: self.handshake, SASL_AUTHENTICATE: self.authenticate,
               CREATE_TOPICS: self.create_topic, DELETE_GROUPS: self.delete_group}
        with self.request, socket.create_connection(("127.0.0.1", self.front.kafka.port)) as mock, \
                mock.makefile("rb") as answers:
            while True:
                request = Reader(read_frame(self.rfile))
                api, version, number = request.take("hhi")
                request.string()
                if not self.logged_in and api not in (API_VERSIONS, SASL_HANDSHAKE,
                                                      SASL_AUTHENTICATE):
                    return
                if api in own:
                    answer = pack("i", number) + own[api](request)
                else:
                    mock.sendall(sized(request.getvalue()))
                    answer = self.front.advertise(read_frame(answers))
                if api == API_VERSIONS and version < 3:
                    answer = with_apis(answer, own)
                elif api == METADATA:
                    answer = with_controller(answer)
                self.wfile.write(sized(answer))

    def handshake(self, request):
        self.mechanism = request.string()
        self.dialogue = self.plain() if self.mechanism == "PLAIN" else self.scram()
        next(self.dialogue)
        return pack("hi", 0, 1) + string(self.mechanism)

    def authenticate(self, request):
        reply = self.dialogue.send(request.sized().decode())
        if reply is None:
            return pack("h", AUTHENTICATION_FAILED) + string("wrong password") + sized(b"")
        return pack("hh", 0, -1) + sized(reply.encode())

    def plain(self):
        """RFC 4616."""
        self.logged_in = (yield).split("\0")[1:] == [self.front.user, self.front.password]
        yield "" if self.logged_in else None

    def scram(self):
        """RFC 5802."""
        digest, salt = f"sha{self.mechanism[-3:]}", b"salt"
        first = (yield).removeprefix("n,,")
        user, nonce = first.removeprefix("n=").split(",r=")
        challenge = f"r={nonce}server,s={base64.b64encode(salt).decode()},i=4096"
        final, proof = (yield challenge).split(",p=")
        transcript = f"{first},{challenge},{final}".encode()
        salted = hashlib.pbkdf2_hmac(digest, self.front.password.encode(), salt, 4096)
        key = hmac.digest(salted, b"Client Key", digest)
        signature = hmac.digest(hashlib.new(digest, key).digest(), transcript, digest)
        self.logged_in = user == self.front.user and \
            base64.b64decode(proof) == bytes(a ^ b for a, b in zip(key, signature))
        verifier = hmac.digest(hmac.digest(salted, b"Server Key", digest), transcript, digest)
        yield f"v={base64.b64encode(verifier).decode()}" if self.logged_in else None

    def create_topic(self, request):
        request.take("i")
        topic = request.string()
        self.front.created.append((topic, *request.take("ih")))
        self.front.kafka.hide(topic, False)
        return pack("i", 1) + string(topic) + pack("h", 0)

    def delete_group(self, request):
        request.take("i")
        group = request.string()
        self.front.deleted.append(group)
        return pack("ii", 0, 1) + string(group) + pack("h", 0)


class Front(socketserver.ThreadingTCPServer):
    """Listens at `ip`, and has the broker call itself `host`."""
    daemon_threads = True

    def __init__(self, kafka, ip, host, tls, user, password):
        super().__init__((ip, free_port()), Session)
        self.kafka, self.host, self.tls, self.user, self.password = kafka, host, tls, user, password
        self.address = f"{host}:{self.server_address[1]}"
        self.created, self.deleted = [], []
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def advertise(self, answer):
        return answer.replace(string("127.0.0.1") + pack("i", self.kafka.port),
                              string(self.host) + pack("i", self.server_address[1]))

    def handle_error(self, request, address):
        """Clients hang up, and fail handshakes on purpose."""
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, address)

    def server_close(self):
        self.shutdown()
        super().server_close()
