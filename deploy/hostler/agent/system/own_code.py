"""The code that this process came with, for the jobs and the recovery that it leaves behind."""

from ...shared import protocol

SOURCES: dict[str, str] = {}


def as_job_program() -> str:
    return protocol.program_text(SOURCES, protocol.JOB_PROCESS)
