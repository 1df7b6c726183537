"""Any other program, by the base-URL variables that the providers' SDKs read."""

import os
from collections.abc import Sequence
from pathlib import Path

from turnfold.agents import claude_settings, gemini
from turnfold.agents.base import Invocation, ProxiedAgent, Wishes
from turnfold.agents.documents import CannotConnect, nearest_env_file
from turnfold.service.control import Service, upstream_behind
from turnfold.service.plan import Forwarding, ServicePlan

# Variables that mean the same, and the address that applies when none is set.
_PROVIDERS = {
    (claude_settings.BASE_URL,): claude_settings.DEFAULT_URL,
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"): "https://api.openai.com/v1",
    (gemini.BASE_URL,): gemini.DEFAULT_URL,
}


class Generic(ProxiedAgent):
    name = "COMMAND"
    compacting = "have it compact its history"
    if_unseen = (
        "it has a base URL of its own: start `turnfold proxy --upstream THAT_URL`, and give it"
        " the proxy's address instead"
    )

    def forwardings(self, arguments: Sequence[str]) -> dict[str, Forwarding]:
        file, in_file = nearest_env_file((Path.cwd(), *Path.cwd().parents), ".env")
        forwardings = {}
        for names, default in _PROVIDERS.items():
            given = {name: url for name in names if (url := os.environ.get(name))}
            for name, url in (given or dict.fromkeys(names, default)).items():
                # Our value would outrank the file's, and the key for that server would go astray.
                if in_file.get(name) and name not in given:
                    raise CannotConnect(f"{file} sets {name}; export it, if the program uses it")
                forwardings[name] = Forwarding(upstream_behind(url))
        return forwardings

    def invocation(
        self, arguments: Sequence[str], service: Service, plan: ServicePlan, wishes: Wishes
    ) -> Invocation:
        return Invocation(list(arguments), {name: plan.address(name) for name in plan.routes})
