import pytest

from pimae.ops import dispatch


@pytest.fixture
def serve_with(monkeypatch):
    """Make one family of kernels serve every operator, whatever the device."""
    return lambda family: monkeypatch.setattr(dispatch, '_family', lambda *_: family)
