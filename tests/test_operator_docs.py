"""docs/operators.md matches the operator table."""

from operator_docs import PAGE, current_page


def test_the_page_is_up_to_date():
    assert PAGE.read_text() == current_page(), "run build/venv/bin/python tests/operator_docs.py"
