import pytest


@pytest.mark.parametrize(
    ("line", "said", "help_for"),
    [
        ("trian data", '"train"', "mottle"),
        ("train data", "--output", "mottle train"),
        ("train data -o m --worker 2", "--workers", "mottle train"),
        ("group data -k many", "many", "mottle group"),
        ("faces enroll", "GALLERY", "mottle faces enroll"),
    ],
)
def test_a_wrong_call_says_what_is_wrong_and_where_help_is(mottle, line, said, help_for):
    status, out, err = mottle(line)
    error, hint = err.splitlines()
    assert (status, out, hint) == (2, "", f"See: {help_for} --help")
    assert error.startswith("Error: ") and said in error
