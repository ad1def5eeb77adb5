import js from "@eslint/js";

const node = ["Buffer", "console", "fetch", "process", "URL", "URLSearchParams"];
// For the functions that are evaluated in a page.
const browser = ["document", "PerformanceObserver", "performance", "window"];
const globals = Object.fromEntries([...node, ...browser].map((name) => [name, "readonly"]));

export default [js.configs.recommended, { languageOptions: { globals }, rules: { eqeqeq: "error", "prefer-const": "error" } }];
