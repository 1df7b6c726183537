import { readFileSync } from "node:fs";
import { compile, type JSONSchema } from "json-schema-to-typescript";

type Methods = Record<string, { description: string; params: JSONSchema; result?: JSONSchema }>;

const record = (properties: Record<string, JSONSchema>): JSONSchema => ({
  type: "object",
  properties,
  required: Object.keys(properties),
});

function table(methods: Methods): JSONSchema {
  const rows = Object.entries(methods).map(([name, { description, params, result }]) => [
    name,
    { description, ...record(result ? { params, result } : { params }) },
  ]);
  return record(Object.fromEntries(rows));
}

/** The generator closes every object or none, and one without properties means any object. */
function openBareObjects(_key: string, value: JSONSchema | null): unknown {
  const isBare = value?.type === "object" && !value.properties && !value.additionalProperties;
  return isBare ? { ...value, additionalProperties: true } : value;
}

export function protocolTypes(schemaFile: string): Promise<string> {
  const schema = JSON.parse(readFileSync(schemaFile, "utf8"), openBareObjects);
  const protocol = record({
    initializationOptions: schema.initializationOptions,
    hostToSidecar: table(schema.hostToSidecar),
    sidecarToHost: table(schema.sidecarToHost),
  });
  return compile({ ...protocol, $defs: schema.$defs }, "Protocol", {
    additionalProperties: false,
    bannerComment: "// Generated from docs/schema/protocol.json by `npm run generate` in clients/.",
  });
}
