"""LiteLLM's proxy in front of a project's replicas, with the config that `hostler endpoints` prints."""

import os

from .. import host_network
from . import litellm_install

PORT = 4100
KEY = "sk-the-benchmarks-master-key"
WORKERS = len(os.sched_getaffinity(0))
ENV = {
    "LITELLM_MASTER_KEY": KEY,
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "LITELLM_TELEMETRY_DISABLED": "True",
    # Or it would try to fetch these.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


def proxy(lab, host, project):
    """As a context, it serves every model at the host's address."""
    config = project.write("litellm/config.yaml", project.hostler("endpoints", "--format", "litellm").stdout)
    argv = [litellm_install.environment() / "bin/python", "-c", "import litellm; litellm.run_server()"]
    argv += ["--config", config, "--port", str(PORT), "--num_workers", str(WORKERS)]
    env = {"PATH": os.environ["PATH"], "HOME": str(config.parent), **ENV}
    return host_network.listening(lab, host, PORT, argv, config.parent, env)
