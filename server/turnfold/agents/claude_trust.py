"""The files by which Claude Code, and what it starts, trust the proxy's certificate.

Each variable takes only one file, so ours also holds all that would have been trusted anyway.
"""

import json
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from turnfold.service import tls
from turnfold.service.control import Service

_EXTRA = "NODE_EXTRA_CA_CERTS"  # Claude Code's own
_ROOTS = "SSL_CERT_FILE"  # for the hooks and MCP servers that inherit its base URL


def variables(service: Service) -> dict[str, str]:
    names = {_EXTRA: "extra-roots.pem", _ROOTS: "all-roots.pem"}
    return {variable: str(service.folder / name) for variable, name in names.items()}


def lacks_authority(service: Service) -> bool:
    """Whether a Claude Code that has just read the files would refuse the proxy."""
    return tls.authority(service) not in _read(variables(service)[_EXTRA])


def write(service: Service, own_variables: Mapping[str, str]) -> None:
    """Brings the files up to date, given what Claude Code's variables would be without turnfold."""
    import certifi  # only a session's start needs it

    own_files = _remembered(service, filter(None, map(own_variables.get, (_EXTRA, _ROOTS))))
    usual_files = filter(None, [ssl.get_default_verify_paths().openssl_cafile, certifi.where()])
    extra = b"\n".join([tls.authority(service), *map(_read, own_files)])
    contents = {_EXTRA: extra, _ROOTS: b"\n".join([extra, *map(_read, usual_files)])}
    for variable, file in variables(service).items():
        if _read(file) != contents[variable]:
            service.write(Path(file), contents[variable])


def _remembered(service: Service, files: Iterable[str]) -> list[str]:
    """Adds to the files that earlier starts named, since all sessions share our files."""
    memory = service.folder / "own-roots.json"
    known = json.loads(_read(str(memory)) or "[]")
    named = [str(Path(file).absolute()) for file in files if Path(file).parent != service.folder]
    if (current := list(dict.fromkeys([*known, *named]))) != known:
        service.write(memory, json.dumps(current).encode())
    return current


def _read(file: str) -> bytes:
    with suppress(OSError):
        return Path(file).read_bytes()
    return b""
