from lsprotocol.types import ClientCapabilities, InitializeParams, WorkspaceFolder
from pytest_lsp import make_test_lsp_client

from tests.sidecar import COMMAND


async def test_an_unmodified_lsp_client_gets_through_the_lifecycle(tmp_path):
    project = tmp_path / "my project é"
    (project / ".git").mkdir(parents=True)
    folder = WorkspaceFolder(uri=(project / "src").as_uri(), name="src")
    client = make_test_lsp_client()
    await client.start_io(*COMMAND)
    try:
        hello = InitializeParams(capabilities=ClientCapabilities(), workspace_folders=[folder])
        assert (await client.initialize_session(hello)).server_info.name == "turnfold"
        status = await client.protocol.send_request_async("status")
        assert status.settingsFiles.project == str(project / ".turnfold" / "settings.json")
    finally:
        await client.shutdown_session()
        await client.stop()
    assert client._server.returncode == 0
