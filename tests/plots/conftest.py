import pytest


@pytest.fixture(autouse=True)
def pyplot():
    """matplotlib's pyplot, without a display. Every figure is closed after the test."""
    module = pytest.importorskip("matplotlib.pyplot")
    module.switch_backend("agg")
    yield module
    module.close("all")


@pytest.fixture
def collect_texts(pyplot):
    """A function that returns every string drawn in a figure."""
    return lambda figure: {text.get_text() for text in figure.findobj(pyplot.Text)}
