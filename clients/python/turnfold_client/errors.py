class SidecarError(Exception):
    """A call failed. `code` is JSON-RPC's, where the sidecar itself answered with the error."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class SidecarUnavailable(SidecarError):
    """The sidecar could not start, has exited, or missed its deadline. A restart may help."""


class SidecarTimeout(SidecarUnavailable):
    """The sidecar missed its deadline, and was killed."""
