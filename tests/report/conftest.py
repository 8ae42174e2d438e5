import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from mottle.features.recipe import Recipe
from mottle.images.sources import Skipped, Source
from mottle.tasks.base.models import Predictions
from mottle.tasks.base.reading import Intake
from mottle.tasks.classify.evaluation import Evaluation
from mottle.tasks.classify.search import Trial
from mottle.tasks.classify.training import Training


def made_up_training(classes, pictures, *, accuracy=0.7, side=24):
    """A result with random answers, which takes no training and so can be of any size."""
    random = np.random.default_rng(0)
    truth = np.arange(pictures) % len(classes)
    answers = np.where(random.random(pictures) < accuracy, truth, random.integers(0, len(classes), pictures))
    sure = random.uniform(0.55, 1, pictures).astype(np.float32)
    probabilities = np.repeat((1 - sure[:, None]) / (len(classes) - 1), len(classes), axis=1)
    probabilities[np.arange(pictures), answers] = sure
    pixels = random.integers(0, 256, (min(pictures, 997), side, side), dtype=np.uint8)
    sources = [
        Source(f"{classes[label]}/{index}.png", pixels[index % len(pixels)], classes[label])
        for index, label in enumerate(truth)
    ]
    recipe = Recipe.of("lbp")
    intake = Intake(
        [Skipped(f"{classes[0]}/cut.jpg", "the file is cut short")], 2, [f"{classes[0]} is small."]
    )
    predictions = Predictions(sources, tuple(classes), probabilities, sure < 0.6, recipe, intake)
    evaluation = Evaluation(predictions, truth, random.integers(0, 4, pictures), "4 folds by sample", intake)
    model = SimpleNamespace(
        classes=tuple(classes), features="lbp", classifier="svm", recipe=recipe, augmentation=("blur",)
    )
    trials = [
        Trial("lbp", "svm", 0.99, 0.75, 1.5, 256, 4000, True),
        Trial("lbp", "knn", 1, 0.5, 1, 256, 90, False),
    ]
    return Training(model, evaluation, trials, sources, intake)


@pytest.fixture(scope="session")
def made_up():
    return made_up_training


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page asks for anything else or logs an error."""
    page = browser.new_page(offline=True)
    page.set_default_timeout(15_000)
    opened, requests, errors = [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_file(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert [url for url in requests if not url.startswith("data:")] == opened
    assert errors == []
