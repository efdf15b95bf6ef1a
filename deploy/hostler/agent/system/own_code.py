"""The code that this process came with, for the jobs, the recovery and the watchdog that it leaves behind."""

from ...shared import protocol

SOURCES: dict[str, str] = {}


def as_job_program() -> str:
    return protocol.program_text(SOURCES, protocol.JOB_PROCESS)


def as_watchdog_program() -> str:
    return protocol.program_text(SOURCES, protocol.WATCHDOG_PROCESS)
