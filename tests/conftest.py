import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# Helper processes start by the clock, and would not see what a test has patched.
os.environ["MOTTLE_PROCESSES"] = "0"

OPTIONAL_LIBRARIES = {"dask", "distributed", "mahotas", "openslide", "playwright", "pyarrow"}


def failed_in_ci(report):
    """CI has the data, the browser and every library, so a skip there is a test that silently did not run."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"No test may skip under CI=true. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return failed_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A test file that imports a missing optional library is skipped."""
    report = yield
    if report.failed:
        for library in OPTIONAL_LIBRARIES:
            if f"No module named '{library}'" in report.longreprtext:
                report.outcome, report.longrepr = "skipped", (str(collector.path), 0, f"needs {library}")
    return failed_in_ci(report)


@pytest.fixture(scope="session")
def opencv_contrib():
    """For tests that compare with OpenCV's recognisers, cascades or HOG, which the plain wheel lacks."""
    if not hasattr(pytest.importorskip("cv2"), "face"):
        pytest.skip("needs OpenCV's contrib wheel")


@pytest.fixture(scope="session")
def shared():
    """The public data sets, which lie beside the checkout and never in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return folder
