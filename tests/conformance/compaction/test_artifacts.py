"""The debugging files."""

import json
import stat

import pytest

from tests.conformance.compaction.host import CLAUDE, RESPONSES, SUMMARY, checkpoints, count
from tests.providers import Failure, Reply, Usage

pytestmark = pytest.mark.asyncio(loop_scope="session")

EVERYTHING = {"debug": True, "logProviderPayloads": True, "logCompactResponses": True}
HEADERS = {
    "authorization": "Bearer opaque-login",
    "chatgpt-account-id": "account-1234",
    "x-gateway-pass": "open-sesame",
}
SECRETS = ("opaque-login", "account-1234", "open-sesame", "member-77", "sk-abcdefghijkl")


@pytest.fixture
def log(process, host, tmp_path):
    def configure(**options):
        process.configure(compaction={"artifactRoot": str(tmp_path / "logs"), **options})
        return tmp_path / "logs"

    return configure


async def exercise(agent):
    """Gives the signature or the blob of the checkpoint that it made."""
    agent.target["headers"] = HEADERS
    is_claude = agent.agent.api == CLAUDE
    agent.fields = {"metadata": {"user_id": "member-77"}} if is_claude else {"user": "member-77"}
    await agent.work(1, output="sk-abcdefghijkl")
    await agent.compact(Failure(401, "open-sesame is not a pass"))
    await agent.shorten(Reply(SUMMARY, usage=Usage(4321, 9)))
    (item,) = checkpoints(await agent.ask("next"))
    return item["signature" if is_claude else "encrypted_content"]


def written(root):
    return [json.loads(file.read_text()) for file in root.rglob("*.json")]


@pytest.mark.parametrize(
    ("options", "folders"),
    [
        ({}, set()),
        ({"debug": True}, {"lifecycle", "compaction-events"}),
        ({"logProviderPayloads": True}, {"provider-requests"}),
        ({"logCompactResponses": True}, {"compact-responses"}),
    ],
)
async def test_each_option_fills_its_folders(host, log, options, folders):
    root, gpt = log(**options), host(RESPONSES)
    await exercise(gpt)
    assert {folder.name for folder in root.glob(f"sessions/{gpt.session}/*")} == folders
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in root.rglob("*"))


@pytest.mark.parametrize("api", [RESPONSES, CLAUDE])
@pytest.mark.parametrize("redacts", [True, False])
async def test_redaction_hides_secrets_and_leaves_counts(host, log, api, redacts):
    root = log(**EVERYTHING, redactSensitiveData=redacts)
    seal = await exercise(host(api))
    files = written(root)
    for secret in (*SECRETS, seal, "thought+" if api == CLAUDE else "gAAAA"):
        assert (count(files, secret) == 0) == redacts, secret
    assert count(files, '"input_tokens": 4321') and count(files, "rule-1")
    assert {file["redaction"]["enabled"] for file in files} == {redacts}


@pytest.mark.parametrize("session", ["../../escape", "..", "/etc/x", "", "a\\..\0b", "x" * 999])
async def test_a_session_id_cannot_leave_the_folder(host, log, tmp_path, session):
    root, gpt = log(logProviderPayloads=True), host(RESPONSES)
    gpt.agent.prompt("hello")
    await gpt.transform(sessionId=session)
    (file,) = tmp_path.rglob("*.json")
    assert file.parents[2] == root / "sessions"


async def test_a_folder_that_cannot_be_written_costs_one_warning(host, log):
    log(**EVERYTHING).write_text("a file is in the way")
    gpt = host(RESPONSES)
    await exercise(gpt)
    assert len(gpt.warnings) == count(gpt.warnings, "cannot be written") == 1


async def test_notify_on_load(process, log):
    log(notifyOnLoad=True)
    await process.restart()
    await process.sidecar.call("status")
    assert count(process.sidecar.notices["window/showMessage"], "turnfold is loaded") == 1
