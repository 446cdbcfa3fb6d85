from support import tensorflow_ops


def test_the_table_of_ops_is_current():
    written = tensorflow_ops.PAGE.read_text(encoding="utf-8")
    assert written == tensorflow_ops.current_page(), "run: python tests/support/tensorflow_ops.py"
