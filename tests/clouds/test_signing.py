"""For whom the proxy signs, and with which key."""

import json
import os
import sys
from datetime import UTC, datetime, timedelta

import anthropic
import httpx2
import pytest

from tests.providers.clouds import KEY_ID, NO_METADATA, REGION, SECRET, Bedrock
from tests.proxy.conftest import running
from turnfold.proxy.relay import Relay
from turnfold.proxy.upstream import Upstreams
from turnfold.service.plan import Forwarding
from turnfold_core.models.http import Http
from turnfold_core.routes.aws_login import AwsLogins
from turnfold_core.routes.sigv4 import CannotSign, Signature
from turnfold_core.runtime.network import Clients

ARN = "arn:aws:bedrock:us-west-2:1:application-inference-profile/a"
QUESTION = {"model": ARN, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
TEMPORARY = Signature("ASIATHEIRS", REGION, "bedrock", "host", "0" * 64, is_temporary=True)


def test_the_proxy_signs_only_for_a_caller_that_has_the_key(tmp_path):
    with Bedrock() as cloud, running(tmp_path, cloud.address) as proxy:

        def ask(key_id, secret):
            login = {"aws_access_key": key_id, "aws_secret_key": secret, "aws_region": REGION}
            return anthropic.AnthropicBedrock(base_url=proxy.url, **login).messages.create(
                **QUESTION
            )

        with pytest.raises(anthropic.PermissionDeniedError, match="signature is not valid"):
            ask(KEY_ID, "mistyped")
        with pytest.raises(anthropic.PermissionDeniedError, match=r"turnfold proxy: .*AWS key"):
            ask("AKIAOTHER", SECRET)
        assert cloud.requests == []
        assert proxy.http.get("/inference-profiles").status_code == 403  # it went on unsigned
        assert cloud.signers == []

        assert ask(KEY_ID, SECRET).content[0].text == "ok"
        assert cloud.signers == [KEY_ID]


@pytest.fixture
def helper_profile(tmp_path):
    """The variables of a profile whose helper gives a new temporary key each time it runs."""

    def variables(lifetime):
        expiry = (datetime.now(UTC) + lifetime).isoformat()
        key = {"Version": 1, "SecretAccessKey": "s", "SessionToken": "t", "Expiration": expiry}
        program = (
            f"import json, os; print(json.dumps({key} | {{'AccessKeyId': f'ASIA{{os.getpid()}}'}}))"
        )
        (helper := tmp_path / "helper.py").write_text(program)
        config = f"[profile work]\ncredential_process = {sys.executable} {helper}\n"
        (tmp_path / "config").write_text(config)
        profile = {"AWS_PROFILE": "work", "AWS_CONFIG_FILE": str(tmp_path / "config")}
        return {**NO_METADATA, **profile, "HOME": os.environ["HOME"]}

    return variables


async def test_an_agents_profile_gives_a_key_that_is_kept_until_it_expires(helper_profile):
    async def two_keys(variables):
        logins = AwsLogins()
        return {(await logins.signer_for_login(TEMPORARY, variables)).key.id for _ in range(2)}

    (lasting,) = await two_keys(helper_profile(timedelta(hours=1)))
    assert lasting.startswith("ASIA")  # and not the key in this process's own environment
    assert len(await two_keys(helper_profile(timedelta(seconds=50)))) == 2


async def test_a_lasting_key_is_never_replaced_by_another(helper_profile):
    lasting = TEMPORARY._replace(is_temporary=False)
    with pytest.raises(CannotSign, match="do not lead to"):
        await AwsLogins().signer_for_login(lasting, helper_profile(timedelta(hours=1)))


async def test_a_missing_profile_is_named_as_the_cause(helper_profile):
    variables = helper_profile(timedelta(hours=1)) | {"AWS_PROFILE": "gone"}
    with pytest.raises(CannotSign, match="ProfileNotFound"):
        await AwsLogins().signer_for_login(TEMPORARY, variables)


async def test_a_call_of_turnfolds_own_takes_the_routes_shape_and_a_fresh_signature():
    stale = (
        f"AWS4-HMAC-SHA256 Credential={KEY_ID}/20200101/{REGION}/bedrock/aws4_request,"
        f" SignedHeaders=host, Signature={'0' * 64}"
    )
    headers, http = {"authorization": stale, "x-amz-date": "20200101T000000Z"}, Http()
    with Bedrock() as cloud:
        url = f"{cloud.address}/model/us.anthropic.claude-opus-5-6/invoke"
        reply = await http.post(url, headers, QUESTION, seconds=60)
        await http.close()
    assert json.loads(reply)["content"][0]["text"] == "ok"


@pytest.mark.parametrize(("route", "region"), [("bedrock", "eu-west-1"), (None, "us-east-1")])
async def test_a_request_follows_its_signatures_region_unless_the_user_gave_the_upstream(
    monkeypatch, project, route, region
):
    sent = []

    async def send(self, outbound):
        sent.append((outbound.url.host, outbound.signer.original.region))
        return httpx2.Response(200, json={})

    monkeypatch.setattr(Upstreams, "send", send)
    monkeypatch.delattr(Clients, "for_url")  # so that nothing at all can reach that host
    forwarding = Forwarding(
        "https://bedrock-runtime.us-east-1.amazonaws.com", folder=str(project), route=route
    )
    relay = Relay(lambda path: (forwarding, path))
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(relay)) as http:
        options = {"base_url": "http://localhost", "http_client": http, "aws_region": "eu-west-1"}
        await anthropic.AsyncAnthropicBedrock(**options).messages.create(**QUESTION)
    await relay.close()
    assert sent == [(f"bedrock-runtime.{region}.amazonaws.com", "eu-west-1")]
