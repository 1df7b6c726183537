"""Strict loopback stand-ins for the model providers.

They judge what turnfold sends, so they import nothing from it.
"""

from .agent import Agent
from .formats import APIS, refusal
from .model import Failure, Reply, Request, Rules, ToolCall, Usage
from .server import Provider

__all__ = [
    "APIS",
    "Agent",
    "Failure",
    "Provider",
    "Reply",
    "Request",
    "Rules",
    "ToolCall",
    "Usage",
    "refusal",
]
