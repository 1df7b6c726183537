"""How a keeper starts the proxy: `python -m turnfold.proxy SERVICE_FOLDER LISTENER`."""

import socket
import sys
from pathlib import Path

from turnfold.loading import loading_for_good
from turnfold.service.control import Service

if __name__ == "__main__":
    with loading_for_good():
        from turnfold.proxy.kept import serve

    serve(Service(Path(sys.argv[1])), socket.socket(fileno=int(sys.argv[2])))
