"""Which folders make one project."""

from contextlib import closing

import pytest

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.runtime import paths
from turnfold_core.store import Store
from turnfold_core.store.originals import Original


@pytest.fixture(params=[".git/HEAD", ".turnfold/settings.json", "../.git/HEAD"])
def marked_home(request, tmp_path, monkeypatch):
    folder = (tmp_path / "users" / "me").resolve()
    folder.mkdir(parents=True)
    (folder / request.param).parent.mkdir()
    (folder / request.param).touch()
    monkeypatch.setenv("HOME", str(folder))
    return folder


def test_plain_folders_below_a_home_repository_do_not_recall_each_others_text(marked_home):
    def store_in(name):
        root = paths.project_root(marked_home / name)
        return Store(paths.store(), str(root), pytest.fail)

    taxes, blog = store_in("taxes"), store_in("blog")
    with closing(taxes.database), closing(blog.database):
        taxes.originals.keep("s", Conversation([], 0), [Original("a" * 10, "", 0, lambda: "owed")])
        assert taxes.originals.read("a" * 10) and not blog.originals.read("a" * 10)


def test_a_repository_below_it_still_takes_in_its_folders(marked_home):
    (marked_home / "app" / ".git").mkdir(parents=True)
    assert paths.project_root(marked_home / "app" / "src") == marked_home / "app"
    assert paths.project_root(marked_home) == marked_home
