"""Declarative LLM servers on your own GPU hosts.

The public Python surface is `configure`, `deploy`, `hostler.operations` and `hostler.facts`. The rest may change.
"""

__all__ = ["configure", "deploy"]


def configure() -> None:
    """Call this in pyinfra's `config.py`, which is read before pyinfra connects. Other deploys are left alone."""
    from .bridge import invocation, usage

    arguments = invocation.arguments()
    if arguments and usage.may_use_hostler(arguments["operations"]):
        from . import startup

        startup.collect_less_garbage()
        from .bridge.connecting import Connecting

        Connecting(arguments)


def deploy() -> None:
    """Call this in a deploy file: it prepares every host, and then switches them in waves."""
    from . import operations

    operations.prepare()
    operations.switch()
