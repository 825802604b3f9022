"""The lock of `--update`, when its file belongs to another user."""

import os

import pytest
from filelock import FileLock, Timeout

from mixfit.errors import ModelLockedError
from mixfit.serialization.storage import lock_file


@pytest.fixture
def unwritable_lock_path(tmp_path, monkeypatch):
    path = tmp_path / ".model.json.lock"
    path.touch()
    check_access = os.access
    # Root may write to any file, whatever its mode.
    monkeypatch.setattr(os, "access", lambda name, mode: name != path and check_access(name, mode))
    return path


def test_lock_file_raises_when_unwritable_lock_is_held(unwritable_lock_path, tmp_path):
    with FileLock(unwritable_lock_path):
        expected_inode = unwritable_lock_path.stat().st_ino
        with pytest.raises(ModelLockedError), lock_file(str(tmp_path / "model.json")):
            pass
        assert unwritable_lock_path.stat().st_ino == expected_inode


def test_lock_file_excludes_the_owner_when_unwritable_lock_is_free(unwritable_lock_path, tmp_path):
    owner_lock = FileLock(unwritable_lock_path, blocking=False)
    with lock_file(str(tmp_path / "model.json")), pytest.raises(Timeout):
        owner_lock.acquire()
    with owner_lock:
        assert owner_lock.is_locked
