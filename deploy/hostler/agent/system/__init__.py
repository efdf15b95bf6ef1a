"""The machine and its systemd: GPUs, ports, connections and jobs."""
