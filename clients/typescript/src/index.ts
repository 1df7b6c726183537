export { ResponseError } from "vscode-jsonrpc/node";
export { SidecarLost } from "./child.ts";
export type * from "./protocol.ts";
export * from "./sidecar.ts";
