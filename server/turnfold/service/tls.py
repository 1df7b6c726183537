"""A certificate for loopback, by which an agent knows that the port is ours before it sends a key.

The service's port speaks both TLS and plain HTTP. A connection's first byte tells which.
"""

import socket
from pathlib import Path
from typing import TYPE_CHECKING

from turnfold.service.control import Service
from turnfold.service.plan import LOOPBACK

if TYPE_CHECKING:
    import ssl

_HANDSHAKE = b"\x16"


def authority(service: Service) -> bytes:
    """Returns the certificate that an agent must trust, and issues one the first time.

    Its own key is never saved, so it vouches for our loopback address and for nothing else.
    """
    file = service.folder / "authority.pem"
    with service.exclusively("certificate"):
        if not (file.exists() and service.identity_file.exists()):
            import trustme  # slow, and needed once

            issuer = trustme.CA(organization_name="turnfold")
            identity = issuer.issue_cert(LOOPBACK, organization_name="turnfold")
            service.write(service.identity_file, identity.private_key_and_cert_chain_pem.bytes())
            service.write(file, issuer.cert_pem.bytes())
    return file.read_bytes()


def asks_for_tls(connection: socket.socket) -> bool:
    """Looks at the first byte, and leaves it to be read."""
    return connection.recv(1, socket.MSG_PEEK) == _HANDSHAKE


def server_context(identity_file: Path) -> "ssl.SSLContext":
    import ssl  # a keeper seldom needs it, and stays small

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity_file)
    return context
