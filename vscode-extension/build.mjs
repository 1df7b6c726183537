import { copyFile, readFile, writeFile } from "node:fs/promises";
import { build } from "esbuild";

// The client is linked in from ../clients, and its dependency is installed here.
const common = { bundle: true, minify: true, outdir: "dist", preserveSymlinks: true };
await build({
  ...common,
  entryPoints: ["src/extension.ts"],
  platform: "node",
  external: ["vscode"],
});
await build({ ...common, entryPoints: ["src/webview/session.tsx", "src/webview/session.css"] });

const schema = JSON.parse(await readFile("../docs/schema/settings.json", "utf8"));
schema.allowTrailingCommas = true; // a keyword of VS Code's own
await writeFile("dist/settings.schema.json", JSON.stringify(schema));
await copyFile("../LICENSE", "dist/LICENSE");
