from dataclasses import replace

import pytest

CLASSES = ["<b>x</b>", "</script>", "\" onclick='x' &amp; {{ 1 }}", "wool"]
BROKEN_PICTURES = "[...document.images].filter((image) => !image.naturalWidth).length"


@pytest.fixture(scope="module")
def training(made_up):
    return made_up(CLASSES, 200)


@pytest.fixture
def page(training, visit, tmp_path):
    training.save_report(tmp_path / "report.html", command="mottle train '<i>data</i>'")
    return visit(tmp_path / "report.html")


def test_figures_and_names_are_shown_as_text(page, training):
    assert page.inner_text(".headline strong") == f"{training.accuracy:.1%}"
    assert page.locator("#classes tbody th").all_inner_texts() == CLASSES
    assert page.inner_text("pre") == "mottle train '<i>data</i>'"
    assert page.locator("b:text-is('x'), [onclick], pre i").count() == 0
    assert page.locator("script").count() == 1
    assert page.evaluate(BROKEN_PICTURES) == 0
    rows = page.locator(".matrix tbody tr").all()
    counts = [[int(text or 0) for text in row.locator("td").all_inner_texts()] for row in rows]
    assert counts == training.evaluation.score.confusion.tolist()


def test_cell_opens_its_own_pictures_surest_first(page, training):
    page.click(".matrix [data-opens=cell-0-1]")
    assert page.inner_text("dialog[open] h3") == "<b>x</b> taken for </script>"
    rows = [row for row in training if (row.label, row.predicted) == (CLASSES[0], CLASSES[1])]
    shown = [image.get_attribute("alt") for image in page.locator("dialog[open] img:visible").all()]
    assert shown == [row.path for row in sorted(rows, key=lambda row: -row.probability)]
    page.click("dialog[open] .close")
    assert page.locator("dialog[open]").count() == 0


def test_matrix_works_by_keyboard(page):
    page.focus(".matrix [tabindex='0']")
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.get_attribute("dialog[open]", "id") == "cell-1-1"
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.dataset.opens") == "cell-1-1"


def test_classes_sort_by_recall(page, training):
    page.click("#classes button:text('Recall')")
    recall = dict(zip(CLASSES, training.evaluation.score.recall, strict=True))
    assert [recall[name] for name in page.locator("#classes tbody th").all_inner_texts()] == sorted(
        recall.values()
    )


def test_names_of_models_break_only_after_a_sign(training, visit, tmp_path):
    trial = replace(
        training.trials[0], features="patterns+gradients", classifier="ridge:kernel=linear,alpha=0.3"
    )
    replace(training, trials=[trial]).save_report(tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    page.set_viewport_size({"width": 360, "height": 700})
    lines = page.evaluate("""() => [...document.querySelectorAll("#model tbody th, #model tbody code")]
        .flatMap((cell) => [...cell.childNodes]).filter((node) => node.data?.trim())
        .map((node) => { const range = new Range(); range.selectNode(node); return range.getClientRects().length })""")
    assert lines == [1] * 5


def test_pages_fit_a_phone(training, visit, tmp_path):
    for index, result in enumerate([training, training.evaluation, training.evaluation.predictions]):
        result.save_report(tmp_path / f"{index}.html")
        page = visit(tmp_path / f"{index}.html")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(BROKEN_PICTURES) == 0


def test_notebook_and_report_keep_their_own_styles(training, visit, tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text(
        f"<meta charset=utf-8><style>h1 {{ display: none }}</style>{training._repr_html_()}", encoding="utf-8"
    )
    page = visit(notebook)
    frame = page.frame_locator("iframe")
    assert frame.locator("h1").inner_text() == "Training report"
    frame.locator(".matrix button").first.press("Enter")
    frame.locator("dialog[open] img").first.wait_for()
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"


def test_200_classes_and_50000_pictures_stay_usable(made_up, visit, tmp_path):
    path = tmp_path / "large.html"
    made_up([f"class {index}" for index in range(200)], 50_000).save_report(path)
    assert path.stat().st_size < 4_000_000
    page = visit(path)
    assert page.evaluate("document.querySelectorAll('*').length") < 20_000
    assert page.locator("#classes tbody tr").count() == 200
    pictured = "(all) => all.every((each) => window[each.dataset.opens].querySelector('img'))"
    assert page.eval_on_selector_all("[data-opens]", pictured)
    page.locator("#classes .link").last.click()
    assert page.inner_text("dialog[open] h3").startswith("class 199 taken for")
