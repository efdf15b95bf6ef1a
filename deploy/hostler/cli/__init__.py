"""The `hostler` command. Its modules import the rest where it is used, so that `--help` is quick."""

import sys
from typing import Any

import click

from ..console import terminal, unexpected
from ..errors import Exit, HostlerError
from . import (
    adopt,
    bench,
    completion,
    converge,
    describe,
    diff,
    doctor,
    fit,
    init,
    prune,
    recover,
    shell,
    trying,
    turn,
    uninstall,
    watch,
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HostlerError as error:
            terminal.complain(error)
            sys.exit(error.exit_code)
        except KeyboardInterrupt:
            sys.exit(Exit.INTERRUPTED)
        except click.NoSuchOption as error:
            if error.option_name.startswith("--dry") and ctx.invoked_subcommand == "apply":
                raise click.UsageError("The dry run of `apply` is `hostler check`.", error.ctx) from None
            # For `--dry`, click would suggest `--yes`, which does the opposite.
            if "--yes" in (error.possibilities or ()) and not error.option_name.startswith("--y"):
                raise click.NoSuchOption(error.option_name, ctx=error.ctx) from None
            raise
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise  # click ends these quietly.
        except Exception as error:
            terminal.complain(unexpected.explain(error))
            sys.exit(Exit.FAILED)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="hostler", prog_name="hostler")
def main() -> None:
    """Runs LLM servers on your own GPU hosts. A change ends with the server answering, or the previous one is back.

    \b
    Examples:
      hostler init fleet --host gpu1       start a project
      hostler adopt compose.yaml           bring in what you run today
      hostler fit Qwen/Qwen3-8B-GGUF       see what fits your GPUs
      hostler check                        show what an apply would do
      hostler apply                        make the hosts run the config

    Most commands take an INVENTORY, a file that lists hosts. You can leave it out where inventories/ holds one file.

    \b
    Exit codes: 0 fine, 1 failed or unreachable, 2 bad config or usage,
    3 a host differs from the config, 4 a service is down, 130 interrupted.
    """


for _command in (
    init.init,
    adopt.adopt,
    fit.fit,
    converge.apply,
    converge.prepare,
    converge.check,
    doctor.doctor,
    watch.status,
    watch.logs,
    watch.smoke,
    bench.bench,
    shell.shell,
    describe.endpoints,
    describe.show,
    describe.lock,
    recover.history,
    diff.diff,
    recover.rollback_command,
    recover.restart_command,
    trying.try_command,
    turn.stop,
    turn.start,
    turn.swap,
    prune.prune,
    uninstall.uninstall,
    completion.completion,
):
    main.add_command(_command)
