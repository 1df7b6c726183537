/** The sidecar's argv. `setup` and `run` define it above the bundle. */
declare const TURNFOLD_COMMAND: [string, ...string[]];
/** Settings that lie under the user's own, defined in the same place. */
declare const TURNFOLD_DEFAULTS: Record<string, unknown>;
