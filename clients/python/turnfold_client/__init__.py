"""Spawns a turnfold sidecar and talks to it. `turnfold_client.transport` serves SDKs."""

from turnfold_client.blocking import Sidecar
from turnfold_client.errors import SidecarError, SidecarTimeout, SidecarUnavailable
from turnfold_client.sidecar import AsyncSidecar

__all__ = ["AsyncSidecar", "Sidecar", "SidecarError", "SidecarTimeout", "SidecarUnavailable"]
