"""Root and an ordinary user get different namespaces, so root runs these tests again as one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from testing.network import IN_LAN, as_ordinary_user, lan  # noqa: F401


@pytest.mark.timeout(1800)
@pytest.mark.needs("bwrap", "setpriv")
@pytest.mark.usefixtures("lan")
@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux")
@pytest.mark.parametrize("topic", ["network", "network_programs", "limits", "holder"])
def test_an_ordinary_user_gets_the_same(tmp_path, topic):
    module = Path(__file__).resolve().with_name(f"test_{topic}.py")
    argv = [*as_ordinary_user(tmp_path), f"{IN_LAN}=1", sys.executable, "-m", "pytest", module]
    argv += ["-q", "-pno:cacheprovider", "--basetemp", tmp_path / "tests"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
