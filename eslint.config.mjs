import { createRequire } from "node:module";

// The repository has no node_modules of its own; scripts/lint-sdks points NODE_PATH at the tools'.
const require = createRequire(import.meta.url);
const globals = require("globals");

export default [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: globals["shared-node-browser"] }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["host/src/view/**"], languageOptions: { sourceType: "script", globals: globals.browser } },
];
