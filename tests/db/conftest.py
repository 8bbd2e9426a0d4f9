import os

import pytest

pytest.register_assert_rewrite("databases")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    os.chmod(tmp_path, 0o700)
