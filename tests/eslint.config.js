import js from "@eslint/js";

const globals = { Buffer: "readonly", console: "readonly", fetch: "readonly", process: "readonly", setTimeout: "readonly" };

export default [js.configs.recommended, { languageOptions: { globals } }];
