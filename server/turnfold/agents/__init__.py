"""How each agent is connected to turnfold.

pi and OpenCode load a plugin. The others have no request hook, and are pointed at the proxy. The
module of such an agent reads its settings to learn where requests would have gone. It then says
how to send them to the proxy instead, and how to offer the model `turnfold mcp`: for one start, as
arguments and variables (`turnfold run`), or for good, as edits (`turnfold setup`).

What an agent's requests look like is another matter, which `turnfold_core.hosts` covers.
"""

from turnfold.agents.base import ConfigurableAgent, PluginAgent, ProxiedAgent
from turnfold.agents.claude import Claude
from turnfold.agents.codex import Codex
from turnfold.agents.gemini import GeminiCli
from turnfold.agents.opencode import OpenCode
from turnfold.agents.pi import Pi

CONFIGURABLE: dict[str, ConfigurableAgent] = {agent.name: agent for agent in (Claude(), Codex())}
AGENTS: dict[str, ProxiedAgent | PluginAgent] = {
    **CONFIGURABLE,
    **{agent.name: agent for agent in (GeminiCli(), OpenCode(), Pi())},
    "opencode2": OpenCode(),  # version 2 is installed under both names
}
