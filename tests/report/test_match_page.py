import mottle
from tests.pictures import texture, textures


def test_pictures_stand_beside_the_references_of_a_saved_model(visit, tmp_path):
    references = {
        "<b>x</b>": texture("blobs", 9),
        "grain": texture("grain", 9),
        "stripes": texture("stripes", 9),
    }
    mottle.match(references).save(tmp_path / "kinds.mottle")
    mottle.match(tmp_path / "kinds.mottle", textures(2)[0]).save_report(tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    comparisons = page.locator("#pictures-by-label .comparison")
    assert comparisons.count() == 6
    assert comparisons.first.locator("figcaption b").all_inner_texts()[:2] == ["Picture", "<b>x</b>"]
    assert comparisons.first.locator("polygon, polyline").count() == 3
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_page_says_which_changes_are_ignored(visit, tmp_path):
    stripes = texture("stripes", 9, (96, 96))
    mottle.match({"<b>down</b>": stripes, "across": stripes.T}, stripes).save_report(tmp_path / "report.html")
    text = visit(tmp_path / "report.html").inner_text("body")
    assert "Changes that are ignored: mirror, scale" in text
    assert "Not ignored for <b>down</b>, across, whose references differ by it: rotate." in text
