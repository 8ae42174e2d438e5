"""Where the public data sets are."""

import os
from pathlib import Path

DATA = Path(os.environ.get("MOTTLE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def data_set(name: str) -> Path:
    if not (DATA / name).exists():
        raise SystemExit(
            f"{DATA / name} is missing: set MOTTLE_DATA to the folder that holds the public data sets"
        )
    return DATA / name
