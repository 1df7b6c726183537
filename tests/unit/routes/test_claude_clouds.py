import pytest

from turnfold.agents import claude_clouds
from turnfold.agents.documents import CannotConnect

BEDROCK, MANTLE, VERTEX, FOUNDRY = (
    {f"CLAUDE_CODE_USE_{cloud}": "1"} for cloud in ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY")
)
TOKEN = {"AWS_BEARER_TOKEN_BEDROCK": "dummy"}


@pytest.mark.parametrize(
    ("variables", "upstreams"),
    [
        ({"CLAUDE_CODE_USE_BEDROCK": "0"}, []),
        (BEDROCK | {"ANTHROPIC_BEDROCK_BASE_URL": "https://gw.test"}, ["https://gw.test"]),
        (
            BEDROCK | MANTLE | {"AWS_DEFAULT_REGION": "eu-west-1"},
            [
                "https://bedrock-runtime.eu-west-1.amazonaws.com",
                "https://bedrock-mantle.eu-west-1.api.aws/anthropic",
            ],
        ),
        (VERTEX, ["https://aiplatform.googleapis.com/v1"]),
        (
            FOUNDRY | {"ANTHROPIC_FOUNDRY_RESOURCE": "mine"},
            ["https://mine.services.ai.azure.com/anthropic"],
        ),
    ],
)
def test_the_variables_say_where_requests_would_go(variables, upstreams):
    assert [cloud.upstream for cloud in claude_clouds.chosen(variables)] == upstreams


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        (BEDROCK | TOKEN, "AWS_REGION is not set"),
        (
            BEDROCK | TOKEN | {"AWS_REGION": "a", "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "b"},
            "second region",
        ),
        (FOUNDRY | {"ANTHROPIC_FOUNDRY_RESOURCE": "other.test/#"}, "not a plain name"),
        ({"CLAUDE_CODE_USE_ANTHROPIC_AWS": "true"}, "does not read those requests"),
    ],
)
def test_it_does_not_guess_where_a_key_should_go(variables, complaint):
    with pytest.raises(CannotConnect, match=complaint):
        claude_clouds.chosen(variables)


@pytest.mark.parametrize(("login", "is_served"), [({}, True), (TOKEN, False)])
def test_only_a_signature_lets_the_region_change_after_setup(login, is_served):
    (before,), (now,) = (
        claude_clouds.chosen(BEDROCK | login | {"AWS_REGION": region}) for region in ("a-1", "b-2")
    )
    assert now.is_served_by(before.upstream) is is_served


def test_a_login_that_the_proxy_cannot_share_is_named(monkeypatch):
    with pytest.raises(CannotConnect, match="credential_process"):
        claude_clouds.check_login(BEDROCK, {"awsCredentialExport": "./key.sh"})
    monkeypatch.setattr(claude_clouds, "find_spec", lambda name: None)
    claude_clouds.check_login(BEDROCK | TOKEN | {"AWS_REGION": "a"}, {})
    with pytest.raises(CannotConnect, match=r"turnfold\[aws\]"):
        claude_clouds.check_login(BEDROCK, {})
