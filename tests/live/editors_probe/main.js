// Stands for another extension, which uses what turnfold's exports.
const vscode = require("vscode");

exports.activate = () => {
  vscode.commands.registerCommand("probe.ask", async () => {
    const turnfold = await vscode.extensions.getExtension("turnfold.turnfold").activate();
    const sidecar = await turnfold.createSidecar();
    const { spans } = await sidecar.request("listSpans", { sessionId: "s" });
    await sidecar.close();
    vscode.window.showInformationMessage(`${spans.length} listed; ${turnfold.status().text}`);
  });
};
