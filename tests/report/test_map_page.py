from dataclasses import replace

import numpy as np
import pytest

import mottle
from mottle._core.display import color_of
from mottle.report import map_page
from mottle.tasks.map.maps import UNFAMILIAR
from tests.mapping.mosaics import mosaic, strokes
from tests.maps import finished, result_of

QUARTERS = np.kron([[1, 2], [0, 255]], np.ones((50, 50))).astype(np.uint8)
LEGEND = {1: "<b>fat</b>", 2: "stroma", 4: "absent", UNFAMILIAR: "unfamiliar"}


@pytest.fixture
def show(visit, tmp_path):
    def open_report(pictures, legend=LEGEND):
        result_of(pictures, legend, "as asked").save_report(tmp_path / "map.html")
        page = visit(tmp_path / "map.html")
        page.wait_for_function("!document.querySelector('.stage:not([data-view])')")
        return page

    return open_report


def drawn(page, script):
    """What a script gives for the first stage, once that has been drawn again."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator(".stage").first.evaluate(f"stage => {script}")


def view(page):
    return [float(each) for each in drawn(page, "stage.dataset.view").split()]


def color_at(page, x, y, canvas=".overlay"):
    """At a place in the picture."""
    middle_x, middle_y, zoom = view(page)
    at = f"stage.clientWidth / 2 + {(x - middle_x) * zoom}, stage.clientHeight / 2 + {(y - middle_y) * zoom}"
    return drawn(page, f"[...stage.querySelector('{canvas}').getContext('2d').getImageData({at}, 1, 1).data]")


def test_the_page_shows_and_switches_labels_areas_and_examples(show):
    page = show(
        [
            finished(QUARTERS, microns=0.5, uncertainty=np.where(QUARTERS == 2, 255, 0).astype(np.uint8)),
            finished(QUARTERS, name="b.png", smooth=True),
            finished(QUARTERS * 0, name="glass.svs"),
            finished(np.pad([[1]], 20, constant_values=2), name="trace.svs"),
        ]
    )
    assert color_at(page, 1200, 1200, "canvas") == [255] * 4 and color_at(page, 400, 1200, "canvas")[0] == 0
    page.get_by_label("Overlay").fill("1")
    assert color_at(page, 1200, 400) == [*color_of(2), 255] and color_at(page, 400, 1200)[3] == 0
    page.get_by_role("checkbox", name="stroma").uncheck()
    assert color_at(page, 1200, 400)[3] == 0 and color_at(page, 400, 400) == [*color_of(1), 255]
    page.get_by_role("button", name="All labels").click()
    page.get_by_label("Outlines").check()
    assert color_at(page, 1200, 400)[3] == 0 and color_at(page, 803, 400) == [*color_of(2), 255]
    page.get_by_label("Uncertainty").check()
    assert color_at(page, 1200, 400) == [40, 10, 80, 255] and color_at(page, 1200, 1200)[3] == 0

    assert page.locator(".scale").all_inner_texts() == ["200 µm", "200 px", "200 px", "100 px"]
    assert "<b>fat</b> 50.0% · 0.16 mm²" in page.locator(".areas").first.inner_text()
    assert "1,280,256 px" in page.locator("#legend tbody tr").first.inner_text()
    assert page.locator("#legend tbody th").all_inner_texts() == [*LEGEND.values(), "background", "damaged"]
    assert page.locator("#examples details").first.locator("small").all_inner_texts()[:2] == [
        "a.svs",
        "b.png",
    ]
    assert "trace.svs" not in page.locator("#examples details").first.inner_text()
    assert "No example" in page.locator("#examples details").last.inner_text()
    page.locator("#examples details").nth(1).get_by_role("button", name="a.svs").first.click()
    x, y, _ = view(page)
    assert x > 800 > y and drawn(page, "stage === document.activeElement && stage.matches('.zoomed')")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_view_follows_wheel_drag_pinch_buttons_and_keys(show):
    on_earth = replace(finished(QUARTERS), full_meters_per_pixel=30.0, ground_areas={1: 2.5e6, 2: 900.0})
    page = show([on_earth])
    assert "2,500,000 m² (2.5 km²)" in page.locator("#legend").inner_text()
    page.locator(".stage").evaluate("stage => stage.scrollIntoView({ block: 'center' })")
    box, fit = page.locator(".stage").bounding_box(), view(page)[2]
    x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
    assert page.locator(".scale").inner_text() == "20 km"

    page.mouse.move(x + 50, y - 100)
    assert page.locator(".readout").inner_text().startswith("stroma at 9")
    for _ in range(2):
        page.mouse.wheel(0, -240)
    assert view(page) == pytest.approx([800 + 37.5 / fit, 800 - 75 / fit, 4 * fit], rel=0.01)
    assert page.locator(".scale").inner_text() == "5 km"
    assert page.locator(".scale").bounding_box()["width"] == pytest.approx(5000 / 30 * 4 * fit, abs=1)
    before = view(page)
    page.mouse.down()
    page.mouse.move(x + 90, y - 70)
    page.mouse.up()
    page.keyboard.press("ArrowDown")
    assert view(page) == pytest.approx([before[0] - 10 / fit, before[1] + 12.5 / fit, 4 * fit], rel=1e-3)
    page.keyboard.press("-")
    assert view(page)[2] == pytest.approx(2 * fit)
    touch = page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 40), ("touchMove", 80), ("touchMove", 120)):
        points = [{"x": x - gap, "y": y, "id": 0}, {"x": x + gap, "y": y, "id": 1}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert view(page)[2] == pytest.approx(6 * fit, rel=0.01)
    page.get_by_role("button", name="Fit").click()
    assert view(page) == [800, 800, fit]
    page.get_by_role("button", name="Zoom in").click()
    assert view(page)[2] == pytest.approx(2 * fit)


def test_many_slides_and_labels_make_a_page_of_bounded_size(show, tmp_path, monkeypatch):
    monkeypatch.setattr(map_page, "_PREVIEW_BYTES", 200_000)
    monkeypatch.setattr(map_page, "_EXAMPLE_BYTES", 200_000)
    monkeypatch.setattr(map_page, "_MOST_PICTURES", 30)
    legend = {number: f"texture {number}" for number in range(1, 201)}
    labels = np.random.default_rng(0).integers(1, 201, (160, 160), np.uint8)
    picture = finished(labels, stride=2, legend=legend, uncertainty=labels, microns=0.25)
    assert 30 * picture.preview.size > 2e6
    page = show([replace(picture, name=f"{number}.svs") for number in range(40)], legend)
    assert (tmp_path / "map.html").stat().st_size < 1e6
    assert [page.locator(each).count() for each in ("article", "#legend tbody tr")] == [30, 200]


def test_a_taught_map_shows_its_marks_score_and_where_to_mark(visit, tmp_path):
    pixels = mosaic(side=96)
    pixels[130:, :96] = (pixels[130:, :96] // 2) + (pixels[130:, 192:] // 2)
    result = mottle.texture_map(pixels, annotations=strokes(side=96), names="1=<i>blobs")
    result.save_report(tmp_path / "map.html")
    page = visit(tmp_path / "map.html")
    page.wait_for_function("!document.querySelector('.stage:not([data-view])')")
    assert max(color_at(page, 48, y)[3] for y in (23.5, 24.5, 25.5)) == 255
    page.get_by_label("Marks").uncheck()
    assert max(color_at(page, 48, y)[3] for y in (23.5, 24.5, 25.5)) < 255
    assert "held-out strokes" in page.locator("#score").inner_text()
    assert "<i>blobs" in page.locator("#score tbody tr").first.inner_text()
    page.locator("#where-to-mark-next button").first.click()
    assert drawn(page, "document.activeElement === stage")
