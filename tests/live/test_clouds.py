"""The real Claude Code on each cloud, against loopback servers that check what it is sent."""

import json
import re
import sys

import pytest

from tests import proxies
from tests.live.agents import TURNFOLD, write_json
from tests.live.proxied_agents import Claude
from tests.providers import Reply
from tests.providers.clouds import (
    AWS_LOGIN,
    KEY_ID,
    NO_METADATA,
    REGION,
    TOKEN,
    Bedrock,
    Foundry,
    Mantle,
    Vertex,
)
from tests.providers.sigv4 import Key

pytestmark = pytest.mark.hosts

SECRET_LINE = "marigoldseed"
LOGINS = {
    Bedrock: {"CLAUDE_CODE_USE_BEDROCK": "1", **AWS_LOGIN},
    Mantle: {"CLAUDE_CODE_USE_MANTLE": "1", **AWS_LOGIN},
    Vertex: {
        "CLAUDE_CODE_USE_VERTEX": "1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "dummy-project",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",  # or it would ask Google for a token
        "ANTHROPIC_AUTH_TOKEN": TOKEN,
    },
    Foundry: {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_API_KEY": TOKEN},
}
# Dollars for a million tokens of input, cache reads, cache writes and output, on the global route.
LIST_PRICES = {"opus": (4, 0.2, 5, 20), "sonnet": (2, 0.1, 2.5, 10), "haiku": (1, 0.1, 1.25, 5)}
REGIONAL_PREMIUM = 1.1


class CloudClaude(Claude):
    def configure(self):
        names = ("", "BEDROCK_", "BEDROCK_MANTLE_", "VERTEX_", "FOUNDRY_")
        self.env |= {f"ANTHROPIC_{name}BASE_URL": self.provider.address for name in names}
        self.env |= {**NO_METADATA, "AWS_ENDPOINT_URL": self.provider.url, "AWS_REGION": REGION}
        self.env |= LOGINS[type(self.provider)]
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
        write_json(self.user / ".claude/settings.json", {})

    def connect(self, way):
        if way == "run":
            self.launcher = [*TURNFOLD, "run", "--"]
        else:
            self.turnfold(self.user, "setup", "claude", "--yes")

    def turn(self, folder, *calls):
        """Returns what the model last read."""
        replies = [Reply("", reasoning="I should act.", calls=[call]) for call in calls]

        def respond(request):
            return replies.pop(0) if replies and request.body.get("tools") else Reply("Done.")

        self.provider.respond = respond
        assert self.prompt(folder, "Go on.").endswith("Done.") and not replies
        return json.dumps(self.turn_requests()[-1].seen)

    def turn_requests(self):
        return [request for request in self.provider.model_requests if request.body.get("tools")]


@pytest.fixture
def claude_on(program, home):
    write_json(home / "settings.json", {"compress": {"strategy": "turns", "keepTurns": 0}})
    yield lambda cloud: CloudClaude(program("claude"), cloud, home)
    proxies.kill(home)


def dollars(request, premium, *, asked_for_recall=False):
    """The bill covers input, and the output that only a fold made necessary."""
    prices = next(prices for name, prices in LIST_PRICES.items() if name in request.model)
    used = request.usage
    fresh = used.input - used.cache_read - used.cache_write
    tokens = (fresh, used.cache_read, used.cache_write, used.output * asked_for_recall)
    return premium * sum(n * price for n, price in zip(tokens, prices, strict=True)) / 1e6


@pytest.mark.parametrize("way", ["run", "setup"])
@pytest.mark.parametrize("kind", LOGINS)
def test_a_session_is_folded_recalled_and_billed(claude_on, home, project, kind, way):
    lines = [f"def entry_{n}(x):\n    return x * {n * 7919}" for n in range(100)]
    lines[50] += f"  # {SECRET_LINE}"
    (ledger := project / "ledger.py").write_text("\n".join(lines))
    with kind() as cloud:
        claude = claude_on(cloud)
        claude.connect(way)
        proxies.kill(home)  # the next morning, after a reboot
        assert SECRET_LINE in claude.turn(project, claude.reading(ledger))
        folded = claude.turn(project)
        assert SECRET_LINE not in folded
        fold_id = re.search(r'(?:recall |id |id=\\")([0-9a-f]{10})\b', folded)[1]
        assert SECRET_LINE in claude.turn(project, claude.recalling(id=fold_id))

        assert cloud.refusals == []
        requests = claude.turn_requests()
        cloud.wait_for(
            lambda: claude.sessions(project)[0]["bill"]["reportedRequests"] == len(requests), 60
        )
    premium = 1 if kind is Foundry else REGIONAL_PREMIUM
    (session,) = claude.sessions(project)
    paid = sum(dollars(one, premium, asked_for_recall=one is requests[-2]) for one in requests)
    # Claude Code also tries each model with one token as it starts, before its session is known.
    trials = sum(dollars(one, premium) for one in cloud.model_requests if one not in requests)
    assert paid - 1e-9 <= session["bill"]["after"] <= paid + trials + 1e-9 < paid * 1.02


def test_after_setup_each_start_is_signed_with_its_own_login(claude_on, project):
    """The proxy was started with the first login, and knows nothing of the others."""
    keys = {"AKIAFILE": Key("in-a-file"), "AKIASETTINGS": Key("in-settings")}
    with Bedrock() as cloud:
        claude = claude_on(cloud)
        cloud.keys |= keys
        claude.connect("setup")

        def signers():
            cloud.signers.clear()
            claude.turn(project)
            return {*cloud.signers}

        assert signers() == {KEY_ID}
        # This one comes from another HTTP client of Claude Code's, before any hook has run.
        assert cloud.requests[0].path == "/inference-profiles"

        (claude.user / ".aws").mkdir()
        (claude.user / ".aws/credentials").write_text(
            "[work]\naws_access_key_id = AKIAFILE\naws_secret_access_key = in-a-file\n"
        )
        claude.env = {name: value for name, value in claude.env.items() if name not in AWS_LOGIN}
        claude.env["AWS_PROFILE"] = "work"
        assert signers() == {"AKIAFILE"}

        del claude.env["AWS_PROFILE"]
        settings = json.loads((file := claude.user / ".claude/settings.json").read_text())
        settings["env"] |= dict(zip(AWS_LOGIN, ("AKIASETTINGS", "in-settings"), strict=True))
        write_json(file, settings)
        assert signers() == {"AKIASETTINGS"}
        assert cloud.refusals == []


def test_a_temporary_key_is_signed_for_the_agent_and_for_no_other_program(claude_on, project):
    """As with a single sign-on, every process that asks the profile gets a key of its own."""
    with Bedrock() as cloud:
        claude = claude_on(cloud)
        cloud.keys = {f"ASIA{n}": Key("dummy", "dummy") for n in range(1, 100)}
        (helper := claude.user / "helper.sh").write_text(
            f"echo >> {claude.user}/asked\n"
            """printf '{"Version": 1, "SecretAccessKey": "dummy", "SessionToken": "dummy","""
            f""" "AccessKeyId": "ASIA%d"}}' $(wc -l < {claude.user}/asked)\n"""
        )
        (claude.user / ".aws").mkdir()
        (claude.user / ".aws/config").write_text(f"[default]\ncredential_process = sh {helper}\n")
        claude.env = {name: value for name, value in claude.env.items() if name not in AWS_LOGIN}
        claude.connect("setup")
        claude.turn(project)
        assert cloud.signers and cloud.refusals == []

        settings = json.loads((claude.user / ".claude/settings.json").read_text())
        address = settings["env"]["ANTHROPIC_BEDROCK_BASE_URL"]
        claude.env["ANTHROPIC_BEDROCK_BASE_URL"] = address.replace("https:", "http:")
        cloud.requests.clear()
        program = (
            "import anthropic; anthropic.AnthropicBedrock(aws_access_key='ASIA0',"
            " aws_secret_key='none', aws_session_token='none').messages.create(max_tokens=1,"
            " model='us.anthropic.claude-opus-5-6', messages=[{'role': 'user', 'content': 'Hi'}])"
        )
        refused = claude.attempt(project, sys.executable, "-c", program)
        assert "403" in refused.stderr and "turnfold proxy:" in refused.stderr
        assert cloud.requests == []
