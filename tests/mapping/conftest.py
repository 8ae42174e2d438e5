import pytest

from mottle.tasks.map import streaming


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(streaming, "TILE_SIDE", 96)
    monkeypatch.setattr(streaming, "_MOST_GROWN", 1)


@pytest.fixture
def labelled(monkeypatch):
    """The tiles that have been labelled. A number in `stop_after` interrupts the run."""

    class Tiles(list):
        stop_after = None

    tiles, label_tile = Tiles(), streaming.label_tile

    def counting(*arguments):
        if len(tiles) == tiles.stop_after:
            raise KeyboardInterrupt
        tiles.append(arguments[-1].tile)
        return label_tile(*arguments)

    monkeypatch.setattr(streaming, "label_tile", counting)
    return tiles
