"""Real HAProxy with Hostler's files, on loopback and with no host. The engines behind it are stand-ins."""

import hashlib
import http.client
import json
import os
import secrets
import select
import shutil
import signal
import socket
import socketserver
import stat
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote

from driving.project import wait_until
from hostler.agent.runtime.rotation import ANSWERING
from hostler.config import gateway_service
from hostler.config.schema import Gateway
from hostler.gateway import files
from hostler.release.rendering import Templates
from hostler.shared.sizes import MIB

OWN_KEY = "hostlers-own"
CHAT = "/v1/chat/completions"


def _serve(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    return server


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 1024


class Engine:
    """It notes what reaches it. A request with `pause` in its query gets one piece, and the rest after `go_on`."""

    def __init__(self, key=None):
        self.key, self.is_loading, self.hangs = key, False, False
        self.requests, self.left, self.go_on = [], threading.Event(), threading.Event()
        self.port = 0
        self.start()

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _EngineRoutes)
        self._server.engine, self.port = self, self._server.server_address[1]
        _serve(self._server)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _EngineRoutes(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _body(self):
        if "Content-Length" in self.headers or self.command == "GET":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def do_GET(self):
        engine, body = self.server.engine, self._body()
        while engine.hangs and not engine.go_on.wait(0.1):
            pass
        # As in llama.cpp, the list of models is open.
        if engine.key and self.headers.get("Authorization") != f"Bearer {engine.key}" and self.path != "/v1/models":
            return self._send(401, f"{self.headers.get('Authorization')} is not my key")
        if self.command == "GET" or engine.is_loading:
            return self._send(503 if engine.is_loading else 200 if self.path == "/v1/models" else 404, {"data": []})
        engine.requests.append((self.path, self.headers, body))
        if "pause" not in self.path:
            return self._send(200, {"port": engine.port})
        if "silently" not in self.path:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
        while not engine.go_on.is_set():
            if select.select([self.connection], [], [], 0.02)[0]:
                self.close_connection = True
                return engine.left.set()
        self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")

    do_POST = do_GET

    def _send(self, status, value):
        body = json.dumps(value).encode()
        self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body))


class Site:
    """A host with one engine. It answers gateways with the shell loop that real hosts run."""

    def __init__(self, folder, name, models, key=None):
        self.name, self.models, self.engine = name, models, Engine(key)
        self._list, self._out = folder / f"{name}.list", folder / f"{name}.out"
        self._out.mkdir()
        self.publish(models)
        self.loops = []
        self._server = _serve(_Server(("127.0.0.1", 0), self._answer))
        self.keys = [key] if key else []

    def _answer(self, connection, *_):
        argv = ["sh", "-c", ANSWERING, "sh", self._list, self._out]
        self.loops.append(loop := subprocess.Popen(argv, stdin=connection, stdout=connection))
        loop.wait()

    def publish(self, models):
        draft = self._list.with_suffix(".new")
        draft.write_text(f"chat,0.0.0.0,{self.engine.port},{','.join(quote(each, safe='') for each in models)}\n")
        draft.rename(self._list)

    def take_out(self):
        (self._out / "chat").touch()

    def put_back(self):
        (self._out / "chat").unlink()

    def replica(self):
        return {
            "host": self.name,
            "service": "chat",
            "former_names": [],
            "address": "127.0.0.1",
            "rotation_port": self._server.server_address[1],
            "is_local": True,
            "models": self.models,
            "keys": [f"{self.name}_{number}" for number in range(len(self.keys))],
            "is_expected": True,
        }

    def close(self):
        self.engine.stop()
        self._server.shutdown()
        self._server.server_close()
        for loop in self.loops:
            loop.kill()


def _free_port():
    """Below those that the kernel hands out, one of which a site could get next."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 20000 + secrets.randbelow(12000))) as probe:
            return probe.getsockname()[1]


class Reply:
    def __init__(self, response):
        self.status, self.headers, self.body = response.status, response.headers, response.read()

    @property
    def json(self):
        return json.loads(self.body)


class LoopbackGateway:
    """It runs in a root that has only HAProxy and `sh`."""

    def __init__(self, folder, tree):
        self._root = shutil.copytree(tree, folder / "root", copy_function=os.link)
        (self._root / "hostler/live").mkdir(parents=True)
        (self._root / "dev").mkdir()
        os.mknod(self._root / "dev/null", stat.S_IFCHR, os.stat(os.devnull).st_rdev)
        (self._root / "dev/null").chmod(0o666)
        self._folder, self._log = folder, folder / "log"
        self.port = _free_port()
        self.sites, self.keys, self.hold, self.most_mib = [], {"alice": "alices-key"}, 0, 32
        self._number, self.process = 0, None

    def site(self, name, *models, key=None):
        self.sites.append(Site(self._folder, name, list(models), key))
        return self.sites[-1]

    def load(self):
        """Starts or reloads it, and waits until it has looked at every replica."""
        self._number += 1
        gateway = Gateway(port=self.port, keys={name: {"env": "X"} for name in self.keys})
        clients = gateway_service.client_variables(gateway)
        replicas = [site.replica() for site in self.sites]
        routing = {"replicas": replicas, "clients": clients, "hold": self.hold, "most_bytes": self.most_mib * MIB}
        templates = Templates(self._folder)
        config = templates.render(files.CONFIG, files.config_values(gateway, routing, is_rootful=True))
        (self._root / "entrypoint.sh").write_text(
            templates.render(files.ENTRYPOINT, files.entrypoint_values(config, routing, has_tls=False))
        )
        env = {"PATH": "/bin", "HOSTLER_RELEASE": str(self._number), gateway_service.OWN_KEY: OWN_KEY}
        env |= {clients[name]: hashlib.sha256(key.encode()).hexdigest() for name, key in self.keys.items()}
        env |= {f"{site.name}_{number}": key for site in self.sites for number, key in enumerate(site.keys)}
        argv = [shutil.which("chroot"), self._root, "/bin/sh", "/entrypoint.sh"]
        if self.process:
            subprocess.run([*argv, "write"], env=env, check=True)
            self.process.send_signal(signal.SIGUSR2)
        else:
            with open(self._log, "w") as log:
                self.process = subprocess.Popen(argv, env=env, stdout=log, stderr=log, start_new_session=True)
        wait_until(self._is_loaded, 30, "HAProxy")
        return self

    def _is_loaded(self):
        assert self.process.poll() is None, self.log
        with suppress(ConnectionError):
            status = self.status()
            states = {each["state"] for each in status["replicas"]}
            return status["release"] == str(self._number) and not states & {"unknown", "checking"}

    @property
    def log(self):
        return self._log.read_text()

    def workers(self):
        with open(f"/proc/{self.process.pid}/task/{self.process.pid}/children") as children:
            return children.read().split()

    def status(self):
        return self.ask("/hostler/status", key=OWN_KEY).json

    def await_state(self, site, state):
        def has_it():
            return {each["host"]: each["state"] for each in self.status()["replicas"]}[site.name] == state

        wait_until(has_it, 60, f"{site.name} to be {state}")

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)

    def send(self, path, body=None, key="alices-key", headers=(), connection=None):
        connection = connection or self.connect()
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {**({"Authorization": f"Bearer {key}"} if key else {}), **dict(headers)}
        with suppress(BrokenPipeError, ConnectionResetError):  # It may answer before it has read everything.
            connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def ask(self, *request, **how):
        connection = self.send(*request, **how)
        try:
            return Reply(connection.getresponse())
        finally:
            if "connection" not in how:
                connection.close()

    def answerer(self, body, path=CHAT, **how):
        """The name of the site that answers."""
        reply = self.ask(path, body, **how)
        assert reply.status == 200, reply.body
        return next(site.name for site in self.sites if site.engine.port == reply.json["port"])

    def close(self):
        if self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        for site in self.sites:
            site.close()
