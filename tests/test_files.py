import errno
import os

import pytest

from mordjax.cli import run
from mordjax.files import replacing


@pytest.mark.parametrize(("code", "fix"), [(errno.ENOSPC, "Free some space"), (errno.EACCES, "permissions")])
def test_a_failed_write_names_the_users_file_and_keeps_it(tmp_path, code, fix):
    (path := tmp_path / "answers.csv").write_text("old")

    def write():
        with replacing(path) as temporary:
            raise OSError(code, os.strerror(code), *[str(temporary)] * (code == errno.EACCES))

    with pytest.raises(SystemExit) as ended:
        run(write)
    assert ended.value.code.startswith(f"error: {path}: {os.strerror(code)}.") and fix in ended.value.code
    assert path.read_text() == "old"
