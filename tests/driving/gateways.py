"""Stand-in replicas behind a real gateway."""

import json

from driving.servers import edition
from lab.real_engines import haproxy

CLIENT_KEY = "alices-own-key"
# With the clients' twelve sentences, a stream outlasts a gateway's lease.
TOKEN_SECONDS = "0.05"


def replica(name, fault="", **keys):
    env = {"STANDIN_TOKEN_SECONDS": TOKEN_SECONDS, **keys.pop("env", {})}
    return edition(name, fault, **{"listen": "0.0.0.0", "stop_timeout": 2, "env": env, **keys})


def gateway(project, host, **keys):
    """The value of `gateway:`, open to the lab, with one key."""
    project.env["ALICE_KEY"] = CLIENT_KEY
    return {"listen": "0.0.0.0", "image": haproxy.add_image(host), "keys": {"alice": {"env": "ALICE_KEY"}}, **keys}


def declare(project, host, **settings):
    """What only this host has."""
    project.write(f"group_data/{host.name}.yaml", json.dumps(settings))
