"""Codex's UserPromptSubmit hook, which is the one way to show its user a warning of ours.

Run as `python -m turnfold.agents.codex_hook SERVICE_FOLDER`.
"""

import json
import sys
from pathlib import Path

from turnfold.agents import outgrown
from turnfold.service.control import Service

if __name__ == "__main__":
    service = Service(Path(sys.argv[1]))
    if plan := service.plan():
        plan.use_locations()
        if warning := outgrown.news_for(json.load(sys.stdin)["session_id"], service):
            print(json.dumps({"systemMessage": warning}))
