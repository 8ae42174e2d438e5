"""What a machine lacks skips a test with a reason, except in CI, where it fails."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LACKING = {
    "data": "def test(shared): pass",
    "browser": "import pytest\ndef test(): pytest.skip('needs Chromium')",
    "inside": "import pytest\ndef test(): pytest.importorskip('no_such_library')",
    "above": "raise ModuleNotFoundError(\"No module named 'pyarrow'\")",
}


@pytest.mark.parametrize(
    ("ci", "status", "summary"), [("", 0, "4 skipped"), ("true", 1, "2 failed, 2 errors")]
)
def test_a_lack_skips_or_fails(tmp_path, ci, status, summary):
    (tests := tmp_path / "clone" / "tests").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tests)
    for name, source in LACKING.items():
        (tests / f"test_{name}.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-ra", "--continue-on-collection-errors"]
    done = subprocess.run(command, cwd=tests, env=os.environ | {"CI": ci}, capture_output=True, text=True)
    assert (done.returncode, summary in done.stdout) == (status, True), done.stdout
    for reason in ("public data", "Chromium", "no_such_library", "needs pyarrow"):
        assert reason in done.stdout
