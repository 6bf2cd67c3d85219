import js from "@eslint/js";

const names = "AbortController AbortSignal Buffer Request TextDecoder URLSearchParams clearTimeout console fetch performance process setTimeout";
const globals = Object.fromEntries(names.split(" ").map((name) => [name, "readonly"]));

export default [js.configs.recommended, { languageOptions: { globals } }];
