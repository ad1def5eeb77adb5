import os
from difflib import unified_diff

from surface import PACKAGE, describe

SNAPSHOT = PACKAGE / "surface.txt"


def test_the_public_surface_is_the_one_that_was_promised() -> None:
    found = describe()
    if os.environ.get("UPDATE_DOCS") == "1":
        SNAPSHOT.write_text(found, encoding="utf-8")
    promised = SNAPSHOT.read_text(encoding="utf-8")

    changes = "\n".join(unified_diff(promised.splitlines(), found.splitlines(), "promised", "found", lineterm=""))

    assert not changes, (
        f"The public surface has changed:\n{changes}\n"
        "If no app can break by this, run `UPDATE_DOCS=1 sdk/python/scripts/test tests/test_surface.py`."
    )
