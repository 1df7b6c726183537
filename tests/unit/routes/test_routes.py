import pytest

from turnfold_core import routes
from turnfold_core.conversation.body import Body
from turnfold_core.engine import Engine
from turnfold_core.protocol import InitializationOptions, TransformRequestParams

BEDROCK = "https://bedrock-runtime.us-west-2.amazonaws.com"
MANTLE = "https://bedrock-mantle.us-west-2.api.aws/anthropic"
FOUNDRY = "https://mine.services.ai.azure.com/anthropic"
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/{}/publishers/anthropic/models"
ARN = "arn:aws:bedrock:us-west-2:1:application-inference-profile"
BODY = {"max_tokens": 1, "messages": [{"role": "user", "content": "Hello"}]}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"{BEDROCK}/model/us.anthropic.claude-x:0/invoke", ("bedrock", "us.anthropic.claude-x:0")),
        (f"http://gw/b/model/{ARN}%2Fa/invoke-with-response-stream", ("bedrock", f"{ARN}/a")),
        (f"{BEDROCK}/model/us.amazon.nova-pro-v1:0/invoke", None),
        (f"{BEDROCK}/model/us.anthropic.claude-x/count-tokens", None),
        (f"{BEDROCK}/model/any/converse-stream", ("bedrock-converse", "any")),
        (f"{MANTLE}/v1/messages?beta=true", ("bedrock-mantle", None)),
        (f"{FOUNDRY}/v1/messages", ("foundry", None)),
        (f"{FOUNDRY}/v1/messages/count_tokens", None),
        ("https://mine.services.ai.azure.com/openai/v1/responses", ("", None)),
        ("https://api.deepseek.com/anthropic/v1/messages", ("", None)),
        (VERTEX.format("eu") + "/claude-x@1:streamRawPredict", ("vertex", "claude-x@1")),
        (VERTEX.format("eu") + "/count-tokens:rawPredict", None),
    ],
)
def test_a_url_names_its_route_and_its_model(url, expected):
    address = routes.recognise(url)
    assert (address and (address.route.name, address.model)) == expected


def test_behind_a_gateway_the_provider_names_the_route():
    assert routes.recognise("http://gw/v1/messages", "foundry").route.name == "foundry"


@pytest.mark.parametrize(
    ("host", "path", "region", "expected"),
    [
        (BEDROCK[8:], "/model/m/invoke", "eu-west-1", "bedrock-runtime.eu-west-1.amazonaws.com"),
        (BEDROCK[8:], "/model/m/invoke", None, BEDROCK[8:]),
        (BEDROCK[8:], "/inference-profiles", None, "bedrock.us-west-2.amazonaws.com"),
        ("bedrock-mantle.us-east-1.api.aws", "/", "eu-west-1", "bedrock-mantle.eu-west-1.api.aws"),
        ("aiplatform.googleapis.com", "/locations/us/x", None, "aiplatform.us.rep.googleapis.com"),
        ("aiplatform.googleapis.com", "/locations/b-1/x", None, "b-1-aiplatform.googleapis.com"),
        ("b-1-aiplatform.googleapis.com", "/locations/global/x", None, "aiplatform.googleapis.com"),
        ("aiplatform.googleapis.com", "/locations/a.test#/x", None, "aiplatform.googleapis.com"),
        ("gateway.test", "/locations/us/x", "eu-west-1", "gateway.test"),
    ],
)
def test_a_request_goes_to_its_own_regions_host(host, path, region, expected):
    assert routes.host_for(host, path, region) == expected


def test_bedrock_takes_an_added_beta_in_the_body_and_leaves_the_hosts_header_out():
    body, added = Body.of({"anthropic_beta": ["listed"]}), {"anthropic-beta": "own,listed, new"}
    body, headers = routes.CLOUDS["bedrock"].with_headers(body, added, {"anthropic-beta": "own"})
    assert (body.value(), headers) == ({"anthropic_beta": ["listed", "new"]}, {})


@pytest.fixture
async def transform(project):
    engine = Engine(project, InitializationOptions(ephemeral=True))

    async def transformed(url, model=None):
        body = {**BODY, "model": model} if model else BODY
        params = TransformRequestParams(session_id="s", url=url, body=body)
        result = await engine.transform_request(params)
        return result, engine.sent(result.request_id)

    yield transformed
    await engine.close()


@pytest.mark.parametrize(
    ("url", "model", "price", "megabytes"),
    [
        (f"{BEDROCK}/model/global.anthropic.claude-opus-5-6/invoke", None, 4, 20),
        (f"{BEDROCK}/model/us.anthropic.claude-opus-5-6/invoke", None, 4.4, 20),
        (f"{MANTLE}/v1/messages", "anthropic.claude-opus-5-6", 4.4, 20),
        (VERTEX.format("global") + "/claude-opus-5-6:rawPredict", None, 4, 30),
        (VERTEX.format("us-east5") + "/claude-opus-5-6:rawPredict", None, 4.4, 30),
        (f"{FOUNDRY}/v1/messages", "claude-opus-5-6", 4, 32),
    ],
)
async def test_prices_windows_and_byte_limits_are_the_routes(
    transform, url, model, price, megabytes
):
    endpoint = (await transform(url, model))[1].received.endpoint
    assert endpoint.prices.input == pytest.approx(price)
    assert (endpoint.context_window, endpoint.byte_limit) == (1_000_000, megabytes * 1_000_000)
    assert endpoint.url == url


async def test_a_deployment_of_any_name_keeps_claudes_rules(transform):
    _, sent = await transform(f"{FOUNDRY}/v1/messages", "team-default")
    assert sent.received.endpoint.profile.refuses_stale_thinking


async def test_converse_is_named_as_out_of_scope(transform):
    result, _ = await transform(f"{BEDROCK}/model/us.anthropic.claude-opus-5-6/converse")
    assert not result.changed and "does not read Bedrock's Converse" in result.reason
