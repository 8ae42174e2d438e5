import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from mottle.descriptors.lbp import LBP, lbp, lbp_histogram
from mottle.descriptors.lbp.basic import sign_kernel
from mottle.descriptors.lbp.sampling import WEIGHT_BITS, differences, make_ring, make_sampler, ring_bits
from mottle.descriptors.pooling import grid_cells, sliding_cells
from mottle.errors import OptionError, PictureError
from tests.naive import lbp as naive
from tests.naive import pooling

PHOTO = data.camera()[100:190, 200:300]
RINGS = [(8, 1), (16, 2), (24, 3), (12, 1.5)]
seeds = st.integers(0, 2**32 - 1)


def noise(seed, levels=256, shape=(7, 9)):
    return np.random.default_rng(seed).integers(0, levels, shape)


def test_by_hand():
    image = np.array([[0, 0, 6], [0, 5, 5], [9, 9, 4]], np.uint8)
    # North-east interpolates to 4.46 though its corner is brighter; south-east to 5.33 though its is darker.
    assert lbp(image)[1, 1] == 0b11100001
    assert lbp(image, neighborhood="square")[1, 1] == 0b01100011
    assert [lbp(image, mapping=mapping)[1, 1] for mapping in ("ri", "u2", "riu2")] == [15, 28, 4]


@given(
    seeds,
    st.sampled_from([1, 2, 3, 4, 7, 8, 9, 12, 16, 24, 33, 64]),
    st.sampled_from([0.5, 1, 1.5, 2, 3.25, 11]),
    st.sampled_from(
        [("u1", 3), ("u1", 256), ("u2", 3), ("u2", 65536), ("i8", 2**40), ("f4", 3), ("f8", 256)]
    ),
)
def test_equals_the_naive_version(seed, points, radius, depth):
    dtype, levels = depth
    image = noise(seed, levels)
    exact = naive.differences(image, points, radius)
    promised = ((exact >= 0) | (exact <= (-0.001 if dtype in ("u1", "f4") else -1e-8))).all(axis=-1)
    for mapping in ("raw", "ri", "u2", "riu2"):
        codes = lbp(image.astype(dtype), points, radius, mapping)
        assert np.array_equal(codes[promised], naive.labels(exact >= 0, mapping)[promised])


def test_the_unit_circle_is_exact_for_every_sum_of_sides():
    sides = np.arange(-510, 511)
    assert np.array_equal(sides * 27146 >> 16, np.floor(sides * (np.sqrt(2) - 1)))
    image = noise(0, shape=(900, 900))
    assert np.array_equal(lbp(image.astype(np.uint8)), lbp(image.astype(np.uint16)))


@pytest.mark.parametrize("above", [0, 1])
def test_the_unit_circle_is_exact_for_every_sum_of_16_bit_sides(above):
    sides = np.arange(-131070, 131071)
    center = np.where(sides < 0, 65535, 0)
    # The corner that just sets the north-east bit, or is one level short of it.
    corner = center - np.floor(sides * (np.sqrt(2) - 1)).astype(int) - 1 + above
    center, corner = center + np.maximum(-corner, 0) - np.maximum(corner - 65535, 0), corner.clip(0, 65535)
    patches = np.zeros((len(sides), 3, 3), int)
    patches[:, 1, 1], patches[:, 0, 2] = center, corner
    patches[:, 1, 2], patches[:, 0, 1] = center + sides // 2, center + sides - sides // 2
    patches = patches[((patches >= 0) & (patches <= 65535)).all(axis=(1, 2))]
    assert len(patches) > 140_000
    assert (lbp(patches.astype(np.uint16).reshape(-1, 3))[1::3, 1] >> 1 & 1 == above).all()


def test_a_slide_sized_ring():
    image = (np.add.outer(np.arange(6), np.arange(5)) * 20 + noise(1, 2, (6, 5))).astype(np.uint16)
    expected = naive.labels(naive.differences(image, 497, 79) >= 0, "riu2")
    assert np.array_equal(lbp(image, 497, 79, "riu2"), expected)
    assert (lbp(np.ones((3, 3), np.uint8), 497, 79, "riu2") == 497).all()


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f2", "f4", "f8"])
def test_ties_are_ties(dtype):
    scale = 1 / 255 if dtype[0] == "f" else 1
    assert (lbp(np.full((16, 16), 23 * scale, dtype)) == 255).all()
    rows, columns = np.indices((64, 64))
    for level in (100, 0) if dtype[0] != "u" else (100,):
        ramp = ((level + columns - rows) * scale).astype(dtype)
        assert (lbp(ramp, 16, 2, "riu2")[2:-2, 2:-2] == 9).all()
        assert (lbp(ramp, 24, 3, "riu2")[3:-3, 3:-3] == 13).all()


def test_every_flat_gray_level_is_all_ones():
    assert all((lbp(np.full((3, 3), level, np.uint8), 16, 2) == 65535).all() for level in range(256))


@pytest.mark.parametrize(("points", "radius"), RINGS[:2])
def test_codes_do_not_depend_on_position(points, radius):
    quarters = lbp(np.tile(data.brick(), (2, 2)), points, radius).reshape(2, 512, 2, 512)[:, 2:-2, :, 2:-2]
    assert (quarters == quarters[:1, :, :1]).all()


@given(seeds, st.sampled_from(RINGS), st.sampled_from(["u1", "u2"]), st.sampled_from([4, 200]))
def test_constants_turns_and_mirrors_change_nothing(seed, ring, dtype, levels):
    image = noise(seed, levels, (60, 70)).astype(dtype)
    assert np.array_equal(lbp(image + 55, *ring), lbp(image, *ring))
    for change in (np.rot90, np.fliplr, np.transpose):
        assert np.array_equal(lbp(change(image), *ring, "riu2"), change(lbp(image, *ring, "riu2")))


def test_every_type_and_layout_gives_the_same_codes():
    frozen = PHOTO.copy()
    frozen.flags.writeable = False
    signed = PHOTO.astype(np.int64) - 128
    forms = [frozen, np.asfortranarray(PHOTO), PHOTO[..., None], np.dstack([PHOTO] * 3), PHOTO.tolist()]
    forms += [signed.astype("i1"), (signed * 256).astype("i2"), signed << 40, PHOTO.astype(">u2")]
    forms += [PHOTO.astype("u8") + 2**63, PHOTO / 255, PHOTO / np.float32(255)]
    for form in forms:
        assert np.array_equal(lbp(form), lbp(PHOTO))
    assert np.array_equal(lbp(PHOTO > 99), lbp((PHOTO > 99).astype(np.uint8)))


def test_long_codes_fit_or_are_refused():
    flat = np.ones((11, 11), np.uint8)
    assert (lbp(flat, 40, 4) == 2**40 - 1).all()
    assert [lbp(flat, points).dtype for points in (8, 9, 17, 33)] == ["u1", "u2", "u4", "u8"]
    with pytest.raises(OptionError, match="overflows"):
        lbp(flat, 65, 4)


def test_only_the_center_of_a_3x3_counts_and_every_label_has_a_bin():
    flat = np.full((3, 3), 7, np.uint8)
    assert (lbp(flat) == 255).all()
    assert lbp_histogram(flat, normalize=False).tolist() == [0] * 255 + [1]
    flat[1, 1] = 9
    for mapping, length in {"raw": 256, "ri": 36, "u2": 59, "riu2": 10}.items():
        assert lbp_histogram(flat, mapping=mapping).tolist() == [1] + [0] * (length - 1)
        assert len(LBP(mapping=mapping).names()) == LBP(mapping=mapping).length == length


@pytest.mark.parametrize(
    ("points", "mapping", "bins", "labels"),
    [(8, "raw", 64, 256), (8, "raw", 7, 256), (5, "raw", 3, 32), (16, "raw", 300, 65536), (8, "u2", 10, 59)],
)
def test_fewer_bins_are_equal_ranges_of_labels(points, mapping, bins, labels):
    expected = np.histogram(lbp(PHOTO, points, 1, mapping)[1:-1, 1:-1], bins, (0, labels))[0]
    assert np.array_equal(lbp_histogram(PHOTO, points, 1, mapping, bins=bins, normalize=False), expected)


def test_ri_has_a_bin_for_each_smallest_rotation():
    codes = lbp(PHOTO, mapping="ri")[1:-1, 1:-1]
    expected = [(codes == int(name)).sum() for name in LBP(mapping="ri").names()]
    assert lbp_histogram(PHOTO, mapping="ri", normalize=False).tolist() == expected


@pytest.mark.parametrize("ring", [(8, 1), (5, 2.5)])
def test_codes_come_before_cells_and_rings_stay_inside_the_mask(ring):
    mask = noise(0, 40, PHOTO.shape) > 0
    cells = sliding_cells(PHOTO.shape, (16, 16), (5, 8))
    expected = pooling.counts(lbp(PHOTO, *ring, "riu2"), ring[0] + 2, cells, naive.counted(mask, *ring))
    for image in (PHOTO, PHOTO * mask):
        counts = lbp_histogram(image, *ring, "riu2", mask=mask, cell=16, stride=(5, 8), normalize=False)
        assert np.array_equal(counts, expected)


def test_an_empty_region_is_an_error():
    with pytest.raises(PictureError, match="and the mask"):
        lbp_histogram(PHOTO, mask=np.eye(*PHOTO.shape))
    with pytest.raises(PictureError, match="nothing to count"):
        lbp_histogram(PHOTO[:4], radius=2)


def test_scales_are_joined():
    singles = [lbp_histogram(PHOTO, *ring, "riu2", grid=(2, 3)) for ring in RINGS[:2]]
    assert np.array_equal(lbp_histogram(PHOTO, [8, 16], [1, 2], "riu2", grid=(2, 3)), np.dstack(singles))
    assert np.array_equal(lbp(PHOTO, 8, (1, 2))[1], lbp(PHOTO, 8, 2))


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_stack_equals_its_pictures(dtype):
    stack = noise(0, shape=(300, 32, 32)).astype(dtype)
    described = LBP(16, 2).describe(stack, grid_cells((32, 32), (2, 2)))
    assert described.dtype == np.float32
    assert np.array_equal(described, [lbp_histogram(image, 16, 2, "riu2", grid=2) for image in stack])


def test_a_tile_with_its_margin_equals_the_whole():
    descriptor = LBP(24, 3)
    whole = descriptor.describe(PHOTO[None], sliding_cells(PHOTO.shape, (16, 16), (16, 16)))
    tile = PHOTO[None, 13:51, 29:67]
    assert np.array_equal(descriptor.describe(tile, grid_cells((38, 38), (2, 2), 3)), whole[:, 1:3, 2:4])


def test_the_picture_spreads_labels_over_gray():
    assert LBP(points=4).visualize(np.zeros((2, 2), np.uint8)).tolist() == [[204, 204]] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"points": 0},
        {"points": 8.5},
        {"points": 24},
        {"points": [8, 8], "radius": [1, 2, 3]},
        {"points": []},
        {"radius": 0},
        {"radius": float("nan")},
        {"mapping": "uniform"},
        {"neighborhood": "square", "radius": 2},
        {"neighborhood": "disc"},
        {"bins": 0},
        {"bins": 257},
        {"grid": 0},
        {"grid": 2, "cell": 8},
        {"cell": (1, 2, 3)},
        {"stride": 2},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        lbp_histogram(PHOTO, **options)


@pytest.mark.parametrize(("points", "radius"), [*RINGS, (6, 2), (2, 0.5), (12, 2), (40, 7.3)])
def test_shortcuts_give_the_bits_of_one_sample_at_a_time(points, radius):
    ring = make_ring(points, radius)
    for image in (data.camera(), noise(0, 2, (512, 512)).astype(np.uint8) * 255):
        sampler = make_sampler(ring, 512, image.dtype)
        quick, plain = np.empty((2, (points + 7) // 8, image.size - 2 * sampler.border), np.uint8)
        sign_kernel(ring, 512, image.dtype)(image.ravel(), sampler.border, quick)
        ring_bits(sampler.steps, sampler.weights, image.ravel(), sampler.border, plain)
        assert np.array_equal(quick, plain)
        for count in (1, 63, 64, 65, 1000):  # Runs that end within a vector, and far from the picture's end.
            short = np.empty((len(plain), count), np.uint8)
            sign_kernel(ring, 512, image.dtype)(image.ravel(), sampler.border + 9, short)
            assert np.array_equal(short, plain[:, 9 : 9 + count])
        difference = np.empty(plain.shape[1], np.int32)
        differences(image.ravel(), sampler.border, sampler.steps[1], sampler.weights[1], difference)
        assert np.array_equal(difference >= 0, plain[0] & 2 > 0)


@given(st.integers(1, 200), st.floats(0.01, 100))
def test_rounded_weights_keep_the_promised_thousandth(points, radius):
    slack = make_sampler(make_ring(points, radius), 1000, np.dtype(np.uint8)).weights[:, 4]
    assert 2 * slack.max() / 2**WEIGHT_BITS < 0.0005


@pytest.mark.parametrize("height", [12, 13, 14, 15, 16, 25])
def test_a_wide_picture_is_mirrored_across_its_bands(height):
    image = noise(0, shape=(height, 33000)).astype(np.uint8)
    assert np.array_equal(lbp(image, 6, 3)[:, :50], lbp(image[:, :60], 6, 3)[:, :50])
