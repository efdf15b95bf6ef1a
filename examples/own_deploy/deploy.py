"""Hostler inside a deploy of your own. From this folder: pyinfra inventories/hosts.py deploy.py"""

from pyinfra import host, logger
from pyinfra.operations import files, python, systemd

from hostler import operations
from hostler.facts import Services

is_gpu_host = "gpu" in host.groups


def report():
    for name, service in host.get_fact(Services).items():
        answers = "answers" if service["answers"] else "does not answer"
        logger.info(f"{host.name}: {name} is {service['state']} and {answers} on port {service['port']}")


files.directory(name="Make the site's folder", path="site")

if is_gpu_host:
    operations.prepare()

# Builds and downloads are over, so the notice is up only for the switch. A failed prepare never gets here.
if "front" in host.groups:
    files.file(name="Put up the maintenance notice", path="site/maintenance")

if is_gpu_host:
    switch = operations.switch()
    if proxy := host.data.get("proxy_unit"):
        systemd.service(name="Reload the proxy", service=proxy, reloaded=True, _sudo=True, _if=switch.did_change)
    python.call(name="Report the services", function=report)

if "front" in host.groups:
    files.file(name="Take down the maintenance notice", path="site/maintenance", present=False)
