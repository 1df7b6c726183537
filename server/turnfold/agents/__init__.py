"""How each agent that has no request hook is pointed at the proxy.

A module here reads its agent's own settings to learn where requests would have gone. It then
says how to send them to the proxy instead, and how to offer the model `turnfold mcp`: for one
start, as arguments and variables (`turnfold run`), or for good, as edits (`turnfold setup`).

What an agent's requests look like is another matter, which `turnfold_core.hosts` covers.
"""

from turnfold.agents.base import ConfigurableAgent, PluginAgent, ProxiedAgent
from turnfold.agents.claude import Claude
from turnfold.agents.codex import Codex
from turnfold.agents.gemini import Gemini

CONFIGURABLE: dict[str, ConfigurableAgent] = {agent.name: agent for agent in (Claude(), Codex())}
AGENTS: dict[str, ProxiedAgent | PluginAgent] = {**CONFIGURABLE, Gemini.name: Gemini()}
