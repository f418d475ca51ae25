import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEXTBAR_WORKERS", "1")
    monkeypatch.setattr("nextbar.audit.replays._CLEANED_BARS", 4000)
