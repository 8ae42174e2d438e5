"""A boosted cascade of multi-block LBP tests (Liao et al., 2007), as OpenCV trains them, on 32 windows at once.

A test sums the pixels of 3×3 equal rectangles and compares the outer eight with the middle one, clockwise from the
top left, most significant bit first. The code picks one of the test's two votes. A window passes a stage if the
stage's votes reach its threshold, and is a hit if it passes them all.

Everything is held in 16 bits. An integral image may wrap round, since no rectangle's own sum does. Votes are
rounded, and each threshold is then set where it parts the sums as OpenCV's does.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.intrinsics import vector_address
from mottle._numba.jit import kernel
from mottle.imageops.checks import kernel_ready
from mottle.io.skimage_data import skimage_file

WINDOWS = 32
"""Tested at once, one in each lane of a vector."""
_VECTOR = ir.VectorType(ir.IntType(16), WINDOWS)
_LANES, _NONE = np.arange(WINDOWS), np.empty(0, np.int64)
_VOTE_SCALE = 6400
"""Keeps a stage within 16 bits. At this scale, no sum of the face cascade is rounded across its threshold."""
_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))

# A test is a row of uint32: the offsets of its corners' 4 rows and 4 columns, then 16 words with a bit for each
# code, then the vote for a set bit. Words and vote fill both halves, as processors broadcast 32 bits for free.
_COLUMNS, _WORDS, _TEST_LENGTH = 4, 8, 25


@cache
def face_cascade() -> "Cascade":
    """OpenCV's LBP cascade for frontal faces, as scikit-image ships it."""
    return Cascade.parse(skimage_file("lbpcascade_frontalface_opencv.xml").read_text())


@dataclass(frozen=True, eq=False)
class Cascade:
    """The tests and stages of a cascade for square windows of ``side`` pixels."""

    side: int
    tests: Integers
    """A row for each test, with its corners in pixels."""
    ends: Integers
    """For each stage, the test after its last."""
    thresholds: Integers

    @classmethod
    def parse(cls, xml: str) -> "Cascade":
        root = ElementTree.fromstring(xml)

        def numbers(tag: str) -> Floats:
            return np.array([(each.text or "").split() for each in root.iter(tag)], np.float64)

        nodes, leaves = numbers("internalNodes").astype(np.int64), numbers("leafValues").astype(np.float32)
        left, top, width, height = numbers("rect").astype(np.int64)[nodes[:, 2]].T[..., None]
        # Only what the higher vote adds to the lower one is counted.
        higher = (
            np.where(leaves[:, :1] > leaves[:, 1:], nodes[:, 3:], ~nodes[:, 3:]).astype("<u4").view("<u2")
        )
        low, high = np.sort(leaves).T
        votes = np.rint((high - low) * _VOTE_SCALE).astype(np.int64)
        ends = np.cumsum([len(stage) for stage in root.iter("weakClassifiers")])
        thresholds = []
        for stage, least in zip(
            np.split(np.arange(ends[-1]), ends[:-1]), numbers("stageThreshold"), strict=True
        ):
            outcomes = np.arange(1 << len(stage))[:, None] >> np.arange(len(stage)) & 1
            passing = np.where(outcomes, high[stage], low[stage]).cumsum(axis=1)[:, -1] >= np.float32(
                least - 1e-5
            )
            thresholds.append((outcomes @ votes[stage])[passing].min())
        corners = top + height * np.arange(4), left + width * np.arange(4)
        tests = np.hstack([*corners, np.column_stack([higher, votes]) * 0x10001]).astype(np.uint32)
        return cls(int(numbers("width").item()), tests, ends, np.array(thresholds))

    def passes(self, gray: Array, step: int, stages: int | None = None) -> Integers:
        """The top and left of each window that passes, of those ``step`` pixels apart in a uint8 picture.

        ``step`` is 1 or 2. ``stages`` ends the cascade early.
        """
        rows, columns = ((side - self.side) // step + 1 for side in gray.shape)
        vectors = gray.shape[1] // (step * WINDOWS) + 1
        sums = np.empty((len(gray) + 1, step, (vectors + 1) * WINDOWS), np.uint16)
        if step == 1:
            sums[:, 0, : gray.shape[1] + 1] = cv2.integral(gray)
        else:
            sums[0] = 0
            _integrate_by_parity(kernel_ready(gray), np.zeros(2 * vectors * WINDOWS, np.uint8), sums)
        places = np.column_stack(self._hits(sums, 1, rows, columns, stages))
        return np.asarray(places[places[:, 1] < columns] * step)

    def passes_in_stack(self, patches: Array) -> Integers:
        """The windows that pass in uint8 pictures of shape (height, width, pictures).

        They come as flat indices into (tops, lefts, pictures). The pictures are a multiple of `WINDOWS`.
        """
        height, width, count = patches.shape
        sums = np.zeros((height + 1, 1, (width + 1) * count), np.uint16)
        _integrate(patches.reshape(height, -1), count, sums.reshape(height + 1, -1))
        columns = (width - self.side + 1) * count
        row, column = self._hits(sums, count, height - self.side + 1, columns)
        return np.asarray(row * columns + column)

    def _hits(
        self, sums: Array, pitch: int, rows: int, columns: int, stages: int | None = None
    ) -> tuple[Integers, Integers]:
        passed = np.empty((rows, -(-columns // WINDOWS)), np.uint32)
        count = _scan(sums, pitch, self.tests, self.tests.copy(), self.ends, self.thresholds[:stages], passed)
        if not count:
            return _NONE, _NONE
        blocks = np.flatnonzero(passed)
        found, lane = (passed.ravel()[blocks, None] >> _LANES & 1).nonzero()
        return np.divmod(blocks[found] * WINDOWS + lane, passed.shape[1] * WINDOWS)


@kernel
def _integrate(rows: Array, pitch: int, sums: Array) -> None:
    for y in range(len(rows)):
        line, left, out, above = rows[y], sums[y + 1], sums[y + 1, pitch:], sums[y]
        for at in range(len(line)):
            out[at] = left[at] + line[at]
        for at in range(len(above)):
            left[at] += above[at]


@kernel
def _integrate_by_parity(gray: Array, line: Array, sums: Array) -> None:
    """An integral image with its even and odd columns apart, so that windows two pixels apart read neighbours."""
    length = sums.shape[2]
    for y in range(len(gray)):
        for x in range(gray.shape[1]):
            line[x] = gray[y, x]
        carry = 0
        for x in range(0, len(line) // 2, WINDOWS):
            carry = _running_sums(line, 2 * x, carry, sums, 2 * y * length + x, length)


@kernel
def _scan(
    sums: Array, pitch: int, corners: Array, tests: Array, ends: Array, thresholds: Array, passed: Array
) -> int:
    """Set a bit of ``passed`` for each hit, and count the vectors with any.

    ``sums`` is (rows, step, values), and a pixel is ``pitch`` values. ``tests`` is a copy of ``corners``.
    """
    step, length, count = sums.shape[1], sums.shape[2], 0
    for test in range(len(tests)):
        for corner in range(_COLUMNS):
            x = corners[test, _COLUMNS + corner]
            tests[test, corner] *= step * length
            tests[test, _COLUMNS + corner] = (x & step - 1) * length + (x >> step - 1) * pitch
    for row in range(passed.shape[0]):
        for block in range(passed.shape[1]):
            start, alive, first = row * step * step * length + block * WINDOWS, 0xFFFFFFFF, 0
            for stage in range(len(thresholds)):
                alive &= _stage(sums, start, tests, first, ends[stage], thresholds[stage])
                first = ends[stage]
                if not alive:
                    break
            passed[row, block] = alive
            count += alive != 0
    return count


def _repeated(builder: Any, word: Any) -> Any:
    """The halves of a 32-bit word, in alternate lanes."""
    pairs = ir.VectorType(word.type, WINDOWS // 2)
    one = builder.insert_element(pairs(None), word, word.type(0))
    return builder.bitcast(builder.shuffle_vector(one, one, pairs(None)), _VECTOR)


def _in_all_lanes(builder: Any, value: Any) -> Any:
    return _repeated(builder, builder.trunc(builder.mul(value, value.type(0x10001)), ir.IntType(32)))


def _typed_running_sums(
    typing_context: Any, line: Any, x: Any, carry: Any, sums: Any, at: Any, length: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line_held, x, carry, sums_held, at, length = values
        pixels = builder.load(vector_address(context, builder, line, line_held, x, 2 * WINDOWS), align=1)
        both = builder.bitcast(pixels, _VECTOR)
        even, odd = builder.and_(both, _VECTOR(255)), builder.lshr(both, _VECTOR(8))
        total = builder.add(even, odd)
        for shift in (1, 2, 4, 8, 16):
            lanes = ir.VectorType(ir.IntType(32), WINDOWS)([*range(WINDOWS - shift, 2 * WINDOWS - shift)])
            total = builder.add(total, builder.shuffle_vector(_VECTOR(None), total, lanes))
        total = builder.add(total, _in_all_lanes(builder, carry))
        before_odd = builder.sub(total, odd)
        for parity, row in enumerate([builder.sub(before_odd, even), before_odd]):
            above, here = (
                vector_address(
                    context,
                    builder,
                    sums,
                    sums_held,
                    builder.add(at, builder.mul(length, x.type(plane))),
                    WINDOWS,
                )
                for plane in (parity, parity + 2)
            )
            builder.store(builder.add(builder.load(above, align=2), row), here, align=2)
        return builder.zext(builder.extract_element(total, x.type(WINDOWS - 1)), x.type)

    return types.int64(line, types.int64, types.int64, sums, types.int64, types.int64), emit


def _typed_stage(
    typing_context: Any, sums: Any, start: Any, tests: Any, first: Any, end: Any, least: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums_held, start, tests_held, first, end, least = values
        index, table = start.type, context.make_array(tests)(context, builder, tests_held).data

        def read(row: Any, column: Any) -> Any:
            place = builder.add(builder.add(start, row), column)
            return builder.load(vector_address(context, builder, sums, sums_held, place, WINDOWS), align=2)

        total = cgutils.alloca_once_value(builder, _VECTOR(None))
        with cgutils.for_range(builder, end, start=first) as loop:
            test = builder.gep(table, [builder.mul(loop.index, index(_TEST_LENGTH))])
            fields = [builder.load(builder.gep(test, [index(each)])) for each in range(_TEST_LENGTH)]
            offsets = [builder.zext(each, index) for each in fields[:_WORDS]]
            corners = [[read(row, column) for column in offsets[_COLUMNS:]] for row in offsets[:_COLUMNS]]
            *words, gain = (_repeated(builder, each) for each in fields[_WORDS:])
            vote = builder.select(_look_up(builder, _code_bits(builder, corners), words), gain, _VECTOR(None))
            builder.store(builder.add(builder.load(total), vote), total)
        passing = builder.icmp_unsigned(">=", builder.load(total), _in_all_lanes(builder, least))
        return builder.zext(builder.bitcast(passing, ir.IntType(WINDOWS)), index)

    whole = types.int64
    return whole(sums, whole, tests, whole, whole, whole), emit


def _code_bits(builder: Any, corners: list[list[Any]]) -> list[Any]:
    """The code's bits, most significant first, from the integral image at the 4×4 corners."""
    strips = [[builder.sub(row[x + 1], row[x]) for x in range(3)] for row in corners]
    blocks = [[builder.sub(strips[y + 1][x], strips[y][x]) for x in range(3)] for y in range(3)]
    return [builder.icmp_signed(">=", blocks[y][x], blocks[1][1]) for y, x in _RING]


def _look_up(builder: Any, bits: list[Any], words: list[Any]) -> Any:
    """Each lane's bit of a table of 256. Selections stand in for a gather, which is slow or absent."""
    for bit in bits[3::-1]:
        words = [builder.select(bit, odd, even) for even, odd in zip(words[::2], words[1::2], strict=True)]
    (word,) = words
    for bit, shift in zip(bits[4:], (8, 4, 2, 1), strict=True):
        word = builder.select(bit, word, builder.shl(word, word.type(shift)))
    return builder.icmp_signed("<", word, word.type(None))


_running_sums: Any = intrinsic(_typed_running_sums)
"""Add a vector of pixel pairs to the row of sums at ``at``, into the next row. Returns the line's sum so far."""

_stage: Any = intrinsic(_typed_stage)
"""A bit for each of a vector of windows, set if its votes in tests ``first`` to ``end`` reach ``least``."""
