/** The sidecar's argv. `turnfold setup` defines it above the bundle that it installs. */
declare const TURNFOLD_COMMAND: [string, ...string[]];
