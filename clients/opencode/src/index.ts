/** The OpenCode plugin. Version 1 calls `server`, and version 2 `setup`. */

import { server } from "./version1.ts";
import { setup } from "./version2.ts";

export default { id: "turnfold", server, setup };
