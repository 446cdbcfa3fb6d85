import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache of compiled objects."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["numpy", "llvm"])
def backend(request):
    return request.param
