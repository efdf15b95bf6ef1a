"""How SGLang judges a launch."""

from ..api.rehearsal import Rehearsal

REHEARSAL = Rehearsal()
