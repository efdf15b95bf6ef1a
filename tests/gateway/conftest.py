import tempfile
from pathlib import Path

import pytest

from driving.loopback_gateway import LoopbackGateway
from lab.real_engines import haproxy


@pytest.fixture(params=[haproxy.OLDEST, pytest.param(haproxy.NEWER, marks=pytest.mark.long)])
def gateway(lab, request):
    """Not loaded yet, so that a test can add its sites first."""
    with tempfile.TemporaryDirectory(dir=lab.folder) as folder:
        made = LoopbackGateway(Path(folder), haproxy.tree(request.param))
        try:
            yield made
            log = made.log
        finally:
            made.close()
        assert "runtime error" not in log and ".lua:" not in log and "[ALERT]" not in log, log
