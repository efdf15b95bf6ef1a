"""Plain nginx in front of a project's replicas, with the upstream that `hostler endpoints` prints."""

import os

from .. import debian_tools, host_network
from ..timing import WrongAnswer

PORT = 8080
REPLICA_HEADER = "X-Replica"
CONFIG = """
daemon off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    # Debian's own folders for these do not exist here.
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    client_body_buffer_size 1m;
    {upstream}
    server {{
        listen {port};
        location / {{
            proxy_pass http://chat;
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_read_timeout 10m;
            add_header {header} $upstream_addr;
        }}
    }}
}}
"""


def proxy(lab, host, project, round_robin=False):
    """As a context, it serves the model `chat` at the host's address."""
    upstream = project.hostler("endpoints", "--format", "nginx").stdout
    if round_robin:
        if "least_conn;" not in upstream:
            raise WrongAnswer(f"This upstream has no `least_conn` to take out:\n{upstream}")
        upstream = upstream.replace("least_conn;", "")
    config = project.write("nginx/nginx.conf", CONFIG.format(upstream=upstream, port=PORT, header=REPLICA_HEADER))
    argv = [*debian_tools.nginx(), "-e", "stderr", "-p", config.parent, "-c", config]
    return host_network.listening(lab, host, PORT, argv, config.parent, {"PATH": os.environ["PATH"]})
