"""When a web server is worth asking again, with whichever HTTP client."""

from __future__ import annotations

import email.utils
import time

# Once a server has answered, it is waited for this long.
PATIENCE_SECONDS = 900
# For a server that limits the rate and does not say how long to wait.
_RATE_LIMIT_PAUSE = 5
# The pause before another try grows by this step with each failure, up to the limit.
_RETRY_STEP_SECONDS, _MOST_RETRY_SECONDS = 0.25, 5


def is_passing(status: int) -> bool:
    return status in (408, 429) or status >= 500


def asked_pause(status: int, retry_after: str) -> float | None:
    asked = retry_after.strip()
    date = email.utils.parsedate_tz(asked)
    if asked.isdecimal() or date:
        seconds = email.utils.mktime_tz(date) - time.time() if date else int(asked)
        return min(max(seconds, 0.1), PATIENCE_SECONDS)
    return _RATE_LIMIT_PAUSE if status == 429 else None


def own_pause(failures: int) -> float:
    return min(_RETRY_STEP_SECONDS * failures, _MOST_RETRY_SECONDS)
