# Each of these has a proxy in front of its server.
gpu = (["gpu1", "gpu2"], {"proxy_unit": "nginx.service"})
front = ["web1"]
