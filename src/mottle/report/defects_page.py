"""The report of `defects`."""

from dataclasses import dataclass
from functools import partial

from mottle.report.heat_maps import HEAT, HeatMap
from mottle.report.page import SHEET_PICTURES, ErrorChart, Page
from mottle.report.thumbnails import Thumbnail, Thumbnails, data_uri
from mottle.tasks.defects.detector import Verdicts
from mottle.tasks.defects.inspection import Inspection

_CARD_SIDE, _FEW = 160, 8


@dataclass(frozen=True)
class _Pair:
    name: str
    verdict: str
    score: float
    whole: Thumbnail
    close_up: Thumbnail


def defects_page(result: Verdicts, thumbnails: Thumbnails) -> Page:
    made: dict[object, _Pair] = {}

    def sheet(verdicts: Verdicts, most: int = SHEET_PICTURES) -> tuple[list[_Pair], int]:
        for index, source in enumerate(verdicts.sources[:most]):
            if source not in made:
                row, keys = verdicts[index], (f"{kind}-{len(made)}" for kind in ("heat", "close-up"))
                pair = made[source] = _Pair(source.name, row.verdict, row.score, *map(Thumbnail, keys))
                thumbnails.later(partial(_fill, pair, verdicts, index))
        return [made[source] for source in verdicts.sources[:most]], len(verdicts.sources)

    score = result.score if isinstance(result, Inspection) else None
    values: dict[str, object] = {
        "learnt": isinstance(result, Inspection),
        "score": score,
        "heat": HEAT,
        "defective": sheet(result.ranked(result.defective), 2 * SHEET_PICTURES),
        "passed": sheet(result.ranked(~result.defective), _FEW),
    }
    if isinstance(result, Inspection):
        suspects = result.good.ranked(result.good.scores >= 0)
        values["suspects"] = sheet(suspects, min(SHEET_PICTURES, max(_FEW, len(result.suspects))))
    if score:
        values |= {
            "errors": ErrorChart.of(score.curve, (score.false_alarm_rate, score.miss_rate)),
            "missed": sheet(score.missed),
            "false_alarms": sheet(score.false_alarms, _FEW),
        }
    return Page("defects.html", values)


def _fill(pair: _Pair, verdicts: Verdicts, index: int) -> None:
    seen = HeatMap(verdicts, index)
    pair.whole.uri = data_uri(seen.overlay(min(1, 2 * _CARD_SIDE / max(seen.pixels.shape))))
    pair.close_up.uri = data_uri(seen.close_up(_CARD_SIDE))
