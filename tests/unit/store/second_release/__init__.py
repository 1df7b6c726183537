"""A store that the second release wrote from made-up conversations, and the answers it then gave.

One session is another's subagent, one has a model's notes, one has no price and is paused, and one
has expired. `answers.json.gz` has the project's totals and, for each session, its settings, its
last request, its summary, and the results of `listSpans`, `recall` and `explain`.
"""

import gzip
import json
from pathlib import Path

_HERE = Path(__file__).parent

ANSWERS = json.loads(gzip.decompress((_HERE / "answers.json.gz").read_bytes()))
STORE = gzip.decompress((_HERE / "store.sqlite3.gz").read_bytes())
