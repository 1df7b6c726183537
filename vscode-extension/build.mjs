import { copyFile } from "node:fs/promises";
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

await copyFile("../docs/schema/settings.json", "dist/settings.schema.json");
await copyFile("../LICENSE", "dist/LICENSE");
