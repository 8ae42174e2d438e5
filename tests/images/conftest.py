import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def make(tmp_path):
    """Writes 20×10 pictures, each unlike the others, under the given names."""
    random = np.random.default_rng(0)

    def write(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (10, 20, 3), np.uint8)).save(tmp_path / name, "PNG")
        return tmp_path

    return write
