"""Drives Hostler as a user does: a project folder, and the two commands."""

from driving.project import DOORS, REPOSITORY, Project, wait_until
from driving.servers import answer, container_id, edition, get, serving, standin, standin_service

__all__ = [
    "DOORS",
    "REPOSITORY",
    "Project",
    "answer",
    "container_id",
    "edition",
    "get",
    "serving",
    "standin",
    "standin_service",
    "wait_until",
]
