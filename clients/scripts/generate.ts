/** Writes the committed files that derive from others. With `--check`, fails if one is stale. */

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { bundle } from "./bundle.ts";
import { protocolTypes } from "./protocol-types.ts";

const GENERATED = {
  "typescript/src/protocol.ts": () => protocolTypes("../docs/schema/protocol.json"),
  "../server/turnfold/plugins/pi.bundle.js": () => bundle("pi/src/index.ts"),
  "../server/turnfold/plugins/opencode.bundle.js": () => bundle("opencode/src/index.ts"),
  "../server/turnfold/plugins/opencode-toasts.bundle.js": () => bundle("opencode/src/toasts.ts"),
};

for (const [path, generate] of Object.entries(GENERATED)) {
  const text = await generate();
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (!existsSync(path) || readFileSync(path, "utf8") !== text) {
    console.error(`${path} is stale. Run \`npm run generate\` in clients/.`);
    process.exitCode = 1;
  }
}
