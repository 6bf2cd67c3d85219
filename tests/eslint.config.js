import js from "@eslint/js";

const readonly = (names) => ({ globals: Object.fromEntries(names.split(" ").map((name) => [name, "readonly"])) });
const node = "AbortController AbortSignal Buffer Request Response TextDecoder URL URLSearchParams clearTimeout console fetch performance process setTimeout";

export default [
  { ignores: ["**/uplot/", "**/preact/"] },
  js.configs.recommended,
  { languageOptions: readonly(node) },
  // The type checker knows the browser's names.
  { files: ["infra/cli/**"], rules: { "no-undef": "off" } },
];
