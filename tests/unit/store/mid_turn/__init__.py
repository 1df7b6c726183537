"""A store that the second release wrote, with each session in the middle of a turn.

All have folded their earlier turns. Inside the last, one has had Claude clear results, and one has
deleted steps on GPT. For each, `answers.json.gz` has the history, what was sent for it and when,
and what each id in that recalled.
"""

import gzip
import json
from pathlib import Path

_HERE = Path(__file__).parent

SESSIONS = json.loads(gzip.decompress((_HERE / "answers.json.gz").read_bytes()))
STORE = gzip.decompress((_HERE / "store.sqlite3.gz").read_bytes())
