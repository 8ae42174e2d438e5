import base64
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mottle._core.display import color_of
from mottle.tasks.base.reading import Intake
from mottle.tasks.map.maps import TextureMap
from tests.maps import finished


def to_display_colors(image):
    content = base64.b64decode(image.get_attribute("src").split(",")[1])
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGBA"))


def test_the_page_shows_overlays_scales_areas_and_examples(visit, tmp_path):
    labels = np.kron([[1, 2], [0, 255]], np.ones((50, 50))).astype(np.uint8)
    names = ["<b>fat</b>", "stroma", "absent"]
    pictures = [
        finished(labels, microns=0.5, uncertainty=labels * 100),
        finished(labels, name="b.png"),
        finished(labels * 0, name="glass.svs"),
    ]
    TextureMap(pictures, dict(enumerate(names, 1)), "as asked", None, Intake()).save_report(
        tmp_path / "map.html"
    )
    page = visit(tmp_path / "map.html")

    overlay = page.locator("img.labels").first
    assert (
        to_display_colors(overlay)[0, -1].tolist() == [*color_of(2), 255]
        and to_display_colors(overlay)[-1, 0, 3] == 0
    )
    assert to_display_colors(page.locator("img.uncertainty"))[::1199, ::1199, 3].tolist() == [
        [255, 255],
        [0, 0],
    ]
    page.get_by_label("Overlay").fill("0.2")
    assert overlay.evaluate("image => getComputedStyle(image).opacity") == "0.2"
    assert page.locator(".scale").all_inner_texts() == ["200 µm", "200 µm", "200 px", "200 px"]
    bar = page.locator(".scale").first
    assert bar.bounding_box()["width"] / overlay.bounding_box()["width"] == pytest.approx(0.25, abs=0.002)
    assert "<b>fat</b> 50.0% · 0.16 mm²" in page.locator(".areas").first.inner_text()
    assert "1,280,000 px" in page.locator("#legend tbody tr").first.inner_text()
    assert page.locator("#examples details").first.locator("small").all_inner_texts()[:2] == [
        "a.svs",
        "b.png",
    ]
    assert "No example" in page.locator("#examples details").last.inner_text()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_hundreds_of_slides_and_labels_make_a_page_of_bounded_size(visit, tmp_path):
    random = np.random.default_rng(0)
    names = [f"texture {number}" for number in range(1, 201)]
    labels = np.kron(random.integers(1, 201, (40, 40)), np.ones((4, 4))).astype(np.uint8)
    picture = finished(labels, legend=dict(enumerate(names, 1)), uncertainty=labels, microns=0.25)
    pictures = [replace(picture, name=f"{number}.svs") for number in range(300)]
    TextureMap(pictures, dict(enumerate(names, 1)), "as asked", None, Intake()).save_report(
        tmp_path / "map.html"
    )
    assert (tmp_path / "map.html").stat().st_size < 12e6
    page = visit(tmp_path / "map.html")
    assert [page.locator(each).count() for each in ("article", "#legend tbody tr", "figure")] == [
        300,
        200,
        600,
    ]
