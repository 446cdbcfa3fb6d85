from unittest import mock

import pytest

from tfc.dialects.core import REGISTRY
from tfc.driver.pipeline import PASSES


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache of compiled objects."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["numpy", "llvm"])
def backend(request):
    return request.param


@pytest.fixture
def own_names():
    """Frees the names of the ops and passes that a test adds."""
    with mock.patch.dict(REGISTRY), mock.patch.dict(PASSES):
        yield
