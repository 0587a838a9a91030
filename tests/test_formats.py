import pytest

from memplan.formats import FORMATS, imported


@pytest.mark.parametrize("kind", FORMATS, ids=lambda kind: kind.name)
def test_each_function_in_the_table_exists(kind):
    for function in filter(None, (kind.reader, kind.writer, kind.check)):
        assert callable(imported(function))
