"""A store that the first release wrote from made-up conversations, and the answers it then gave.

For each session, `answers.json.gz` has its settings, its last request, what was sent for that, and
the results of `listSpans`, `recall`, `status` and `explain`.
"""

import gzip
import json
from pathlib import Path

_HERE = Path(__file__).parent

ANSWERS = json.loads(gzip.decompress((_HERE / "answers.json.gz").read_bytes()))


def install(home):
    home.mkdir(exist_ok=True)
    (home / "store.sqlite3").write_bytes(gzip.decompress((_HERE / "store.sqlite3.gz").read_bytes()))
