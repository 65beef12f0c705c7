import pytest


@pytest.fixture(scope="session", autouse=True)
def install_fast_path():
    from helpers.keras_models import recorder

    from grader.runtime import acceleration, compat
    from grader.runtime.frameworks.keras import KerasAdapter

    compat.install()
    KerasAdapter().install_update_hooks(recorder)
    acceleration.install(recorder)
