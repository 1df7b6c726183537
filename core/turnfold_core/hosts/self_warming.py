"""The hosts that keep their own cache warm, or can be set to, as their HTTP requests show them."""

import re
from collections.abc import Mapping

from turnfold_core.hosts import claude_code

# These ask for no output too, but only to probe a model or to warm up as the user types.
NEVER_ON_A_TIMER = (claude_code.HOST.name,)
_SIGNATURES = {
    "user-agent": r"^pi[/ ]",
    "x-opencode-session-id": r"",  # OpenCode 2, whose requests do not say whether it is set to
}


def warms_itself(headers: Mapping[str, str]) -> bool:
    return any(re.search(_SIGNATURES[name], headers[name]) for name in _SIGNATURES.keys() & headers)
