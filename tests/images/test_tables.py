import csv
import io

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mottle.errors import OutputError
from mottle.images.inputs import collect_labelled
from mottle.io.tables import escape, save_csv, unescape, write_csv


@given(st.text("'=+-@ \t\r\n1.a"))
def test_the_escape_is_reversible_and_leaves_no_formula(text):
    assert unescape(escape(text)) == text
    assert not escape(text).lstrip().startswith(("=", "@"))


@seed(0)
@settings(max_examples=400)
@given(st.lists(st.lists(st.text("'=-\";, \t\r\na", max_size=6), min_size=2, max_size=2), max_size=3))
def test_any_text_reads_back_and_is_no_formula(rows):
    write_csv(stream := io.StringIO(newline=""), ["a", "b"], rows, escape=True)
    cells = list(csv.reader(io.StringIO(stream.getvalue(), newline="")))[1:]
    assert [list(map(unescape, row)) for row in cells] == rows
    assert not [cell for row in cells for cell in row if cell.startswith(("=", "-"))]


@pytest.mark.parametrize("name", ["x\r=2+2.png", "x\n-1.png", "a;=1+1.png", "a;"])
def test_any_reader_gets_an_odd_name_back_from_any_column(name):
    write_csv(stream := io.StringIO(newline=""), ["path", "reference"], [(name, name)], escape=True)
    assert stream.getvalue() == f'path,reference\n"{name}","{name}"\n'


def test_values_are_spelled_plainly(tmp_path):
    save_csv(tmp_path / "t.csv", list("abcde"), [(None, np.True_, np.float32(-0.1), "-1+2", "x,é")])
    assert (tmp_path / "t.csv").read_bytes().decode() == 'a,b,c,d,e\n,true,-0.1,\'-1+2,"x,é"\n'


@pytest.mark.parametrize("label", ["=1+1", "<b>x</b>", "'=1", "@home", "-1", 'a "b", c', "007"])
def test_text_reads_back_as_itself(make, label):
    root = make("=a.png")
    save_csv(root / "t.csv", ["path", "label"], [("=a.png", label)])
    assert [source.label for source in collect_labelled(root / "t.csv").sources] == [label]


def test_only_a_table_with_the_same_computed_columns_is_replaced(tmp_path):
    path = tmp_path / "t.csv"
    for distance in (1, 2):
        save_csv(path, ["path", "distance"], [("a", distance)])
    assert path.read_text() == "path,distance\na,2\n"
    with pytest.raises(OutputError):
        save_csv(path, ["path", "probability"], [])
    path.write_text("path,label\na,wool\n")
    with pytest.raises(OutputError):
        save_csv(path, ["path", "label"], [])
