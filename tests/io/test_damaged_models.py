"""A damaged model of any kind is refused or works, in little memory."""

import copy
import io
import json
import sys
import zipfile
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mottle
from mottle.errors import DataError, ModelFileError
from mottle.io import model_file
from tests.samples import MODELS, STORED, answers

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Arithmetic on nonsense.
VALUES = [
    None,
    True,
    0,
    1,
    -1,
    3,
    4097,
    2**31,
    2**70,
    0.0,
    -1.5,
    1e-320,
    1e300,
    float("nan"),
    "",
    "x",
    "\ud800",
    [],
    {},
]
DTYPES = ["f2", "f4", "f8", "g", ">f4", "i1", "u1", "i4", "i8", "u8", "?", "c8"]
CHANGES = {
    "shorter": lambda array: array[1:],
    "empty": lambda array: array[:0],
    "narrower": lambda array: array[..., 1:],
    "no columns": lambda array: array[..., :0],
    "one column": lambda array: array[..., :1],
    "longer": lambda array: np.concatenate([array, array]),
    "wider": lambda array: np.concatenate([array, array], axis=-1),
    "transposed": lambda array: array.T,
    "reversed": lambda array: array[::-1],
    "by columns": np.asfortranarray,
    "another axis": lambda array: array[None],
    **{f"as {dtype}": lambda array, dtype=dtype: array.astype(dtype) for dtype in DTYPES},
    **{
        f"all {value}": lambda array, value=value: np.full(array.shape, value).astype(array.dtype)
        for value in (0, -1, 1000, 2**31 - 1, 3e38, np.nan)
    },
    "last huge": lambda array: np.append(array.ravel()[:-1], 2**30).astype(array.dtype).reshape(array.shape),
}


@pytest.fixture(autouse=True)
def memory_cap():
    if sys.platform != "linux":
        pytest.skip("needs Linux to cap memory")
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + 2**31, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@cache
def _parts(name):
    with np.load(STORED / name) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("mottle").tobytes()), arrays


def parts(name):
    return copy.deepcopy(_parts(name))


def places(value, path=()):
    """The keys that lead to each value within a header."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def written(path, header, arrays, save=np.savez):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    with path.open("wb") as stream:
        save(stream, mottle=np.frombuffer(text, np.uint8), **arrays)
    return path


def with_value(path, name, place, value):
    header, arrays = parts(name)
    parent = reduce(getitem, place[:-1], header)
    if value is ...:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return written(path, header, arrays)


def with_array(path, name, member, change):
    header, arrays = parts(name)
    if arrays[member].size:
        with np.errstate(all="ignore"):
            arrays[member] = CHANGES[change](arrays[member])
    return written(path, header, arrays)


@cache
def sound_answers(name):
    return answers(STORED / name)


def refused_or_works(path):
    try:
        assert np.isfinite(answers(path).get("probabilities", [])).all()
    except ModelFileError:
        pass
    except DataError as error:  # With another name for a band, it is a sound model of other pictures.
        assert "it has 3 bands" in str(error)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.mottle"


@pytest.fixture(params=MODELS)
def name(request, path):
    """A model that works when it is rewritten unchanged, so that only a change can have it refused."""
    assert answers(written(path, *parts(request.param))) == sound_answers(request.param)
    return request.param


@given(data=st.data())
def test_a_changed_header_value(name, path, data):
    place = data.draw(st.sampled_from(list(places(parts(name)[0]))))
    refused_or_works(with_value(path, name, place, data.draw(st.sampled_from([..., *VALUES]))))


@given(data=st.data())
def test_a_changed_array(name, path, data):
    member = data.draw(st.sampled_from(list(parts(name)[1])))
    refused_or_works(with_array(path, name, member, data.draw(st.sampled_from(list(CHANGES)))))


@given(data=st.data())
def test_changed_bytes_are_refused_or_change_nothing(name, path, data):
    content = bytearray((STORED / name).read_bytes())
    # The archive's index is at the end, and is the part that no checksum covers.
    content[data.draw(st.integers(0, len(content) - 1) | st.integers(-500, -1))] ^= data.draw(
        st.integers(1, 255)
    )
    path.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    try:
        found = answers(path)
    except ModelFileError:
        return
    assert found == sound_answers(name)


def test_deep_nesting_is_refused(path):
    with pytest.raises(ModelFileError, match="damaged"):
        mottle.load(written(path, b"[" * 10**6, {}))


def test_a_header_that_would_swell_is_not_parsed(path):
    with pytest.raises(ModelFileError, match="times its size"):
        mottle.load(written(path, b"[" + b"[]," * 2**22 + b"0]", {}, np.savez_compressed))


@pytest.mark.parametrize(
    ("size", "cause"), [(2**31, "times its size"), (2**40, "the limit"), (200, "claims")]
)
def test_an_array_that_claims_gigabytes_is_not_allocated(path, size, cause):
    written(path, *parts("ridge.mottle"))
    claim = {"descr": "|u1", "fortran_order": False, "shape": (2**31 - 128,)}
    np.lib.format.write_array_header_1_0(start := io.BytesIO(), claim)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("large.npy", start.getvalue())
        archive.getinfo("large.npy").file_size = size
    with pytest.raises(ModelFileError, match=cause):
        mottle.load(path)


def test_only_numpys_compression_is_unpacked(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("mottle.npy", bytes(100))
    with pytest.raises(ModelFileError, match="compressed in a way"):
        mottle.load(path)


def test_a_model_that_compresses_too_well_is_saved_so_that_it_loads(tmp_path, monkeypatch):
    gallery = mottle.load(STORED / "faces-lbph.mottle")
    monkeypatch.setattr(model_file, "SMALL_MODEL_BYTES", 0)
    monkeypatch.setattr(model_file, "MODEL_EXPANSION", 3)
    gallery.save(tmp_path / "gallery")
    assert mottle.load(tmp_path / "gallery").people == gallery.people
