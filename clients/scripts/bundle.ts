import { readFileSync } from "node:fs";
import { build } from "esbuild";

const PACKAGE = /^node_modules\/(?:@[^/]+\/)?[^/]+/;
// The bundled CommonJS code loads Node's own modules with `require`.
const REQUIRE =
  'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';

/** One file that a host can load with nothing installed, headed by its dependencies' licences. */
export async function bundle(entry: string): Promise<string> {
  const { outputFiles, metafile } = await build({
    entryPoints: [entry],
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node22",
    external: ["@earendil-works/*"],
    banner: { js: REQUIRE },
    minify: true,
    lineLimit: 400,
    metafile: true,
    write: false,
  });
  const packages = new Set(
    Object.keys(metafile.inputs).flatMap((path) => PACKAGE.exec(path) ?? []),
  );
  const notices = [...packages].map((folder) => {
    const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
    const licence = readFileSync(`${folder}/License.txt`, "utf8").replaceAll("\r", "").trim();
    return `/*! ${name} ${version}\n\n${licence}\n*/`;
  });
  const origin = `// @generated from clients/${entry} by \`npm run generate\` in clients/. Do not edit.`;
  return [origin, ...notices, ...outputFiles.map(({ text }) => text)].join("\n");
}
