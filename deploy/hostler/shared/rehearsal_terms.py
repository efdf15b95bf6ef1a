"""Words of a rehearsal that the controller and the host both know."""

from __future__ import annotations

# Begins each line that a rehearsal's script writes for Hostler.
MARK = "@hostler "
STARTED = MARK + "started"
# What each secret variable holds.
PLACEHOLDER = "hostler-placeholder"
