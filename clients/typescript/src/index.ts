export { ResponseError } from "vscode-jsonrpc/node";
export { SidecarLost } from "./child.ts";
export * from "./exchange.ts";
export * from "./fetch.ts";
export * from "./http-call.ts";
export type * from "./protocol.ts";
export * from "./recall.ts";
export * from "./sidecar.ts";
