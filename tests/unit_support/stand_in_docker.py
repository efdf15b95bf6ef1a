"""A stand-in for Docker's daemon, on a stand-in host's own socket. Its containers are among that host's servers."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import UnixStreamServer

SECRET = "hf_only-docker-knows"


class StandInDocker:
    def __init__(self, host):
        self._host = host
        self._commands, layout = host.module("shared.commands"), host.module("agent.state.layout")
        self.socket, self.program = Path(layout.DOCKER_SOCKETS[0]), Path(layout.DOCKER_DAEMONS[0])
        self.program.parent.mkdir(parents=True)
        self.program.touch()
        # Containers by name, and images' IDs by whatever finds them.
        self.containers, self.images = {}, {}
        # Those that are no question, such as "stop?t=10" and "update no".
        self.orders = []
        self.questions = 0
        # Given a route: None, "silence" or "error".
        self.fault = lambda route: None
        self.start()

    def start(self):
        docker = self

        class Exchange(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if fault := docker.fault(self.path):
                    self.wfile.write(b"" if fault == "silence" else b'HTTP/1.0 500 x\r\n\r\n{"message": "No room."}')
                    return
                found = docker._answer(self.path, body and json.loads(body))
                status, reply = (404, {"message": "No such thing"}) if found is None else (200, found)
                self.wfile.write(f"HTTP/1.0 {status} x\r\n\r\n{json.dumps(reply)}".encode())

            do_POST = do_GET

        self.socket.unlink(missing_ok=True)
        self._server = UnixStreamServer(str(self.socket), Exchange)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def run(self, name="old", status="running", restart="always", port=8000, auto_remove=False, **config):
        self._host.make_own_container(f"docker:{name}", "theirs", status in ("running", "paused"), port)
        self.containers[name] = {
            "Id": f"abc{len(self.containers)}{len(self.orders)}",
            "Name": f"/{name}",
            "Image": "sha256:ran",
            "State": {"Status": status, "Pid": 0, "StartedAt": "0", "ExitCode": 0},
            "Config": {"Image": "org/engine", "Env": [f"HF_TOKEN={SECRET}"], "Cmd": ["--api-key", SECRET], **config},
            "HostConfig": {"RestartPolicy": {"Name": restart, "MaximumRetryCount": 0}, "AutoRemove": auto_remove},
            "NetworkSettings": {"Ports": {"80/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(port)}]}},
        }
        return self.containers[name]

    def state(self, name="old"):
        found = self.containers[name]
        return found["State"]["Status"], found["HostConfig"]["RestartPolicy"]["Name"]

    def _answer(self, route, body):
        self.questions += 1
        if route == "/info":
            return {"DockerRootDir": str(self.socket.parent)}
        kind, wanted, verb = re.fullmatch(r"/(\w+)/(.+)/(.+)", route).groups()
        if verb == "history":
            return [{"Size": 6 << 30}, {"Size": 4 << 30}]
        if kind == "images":
            return {"Id": f"sha256:{self.images[wanted]}", "Size": 9} if wanted in self.images else None
        name = next(
            (name for name, each in self.containers.items() if name == wanted or each["Id"].startswith(wanted)), None
        )
        if name is None or verb == "json":
            return self.containers.get(name)
        found = self.containers[name]
        if verb == "update":
            self.orders.append(f"update {body['RestartPolicy']['Name']}")
            found["HostConfig"].update(body)
            return {}
        self.orders.append(verb)
        self._commands.attempt(["podman", verb.partition("?")[0], f"docker:{name}"])
        found["State"].update(Status="running" if verb == "start" else "exited", StartedAt=str(len(self.orders)))
        if found["HostConfig"]["AutoRemove"]:
            del self.containers[name]
        return {}
