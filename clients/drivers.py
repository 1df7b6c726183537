"""Builds each library's driver, for the shared scenarios and the benchmark. See README.md."""

import subprocess
import sys
from pathlib import Path

CLIENTS = Path(__file__).parent
# The program that each needs on PATH.
LANGUAGES = {"python": sys.executable, "asyncio": sys.executable, "go": "go", "typescript": "npm"}


def build(language: str, scratch: Path) -> list[str]:
    """The driver's command."""
    match language:
        case "go":
            driver = str(scratch / "driver")
            command = ["go", "build", "-buildvcs=false", "-o", driver, "./internal/driver"]
            subprocess.run(command, cwd=CLIENTS / "go", check=True)
            return [driver]
        case "typescript":
            command = ["npm", "install", "--silent", "--no-audit", "--no-fund"]
            subprocess.run(command, cwd=CLIENTS, check=True)
            return ["node", str(CLIENTS / "typescript/test/driver.ts")]
    return [sys.executable, str(CLIENTS.parent / "tests/live/python_driver.py"), language]
