import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  {
    files: ["**/*.{ts,mts}"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": "off",
    },
  },
  {
    files: ["src/**"],
    rules: {
      "no-console": ["error", { allow: ["warn"] }],
      "no-restricted-syntax": [
        "error",
        {
          selector: "CallExpression[callee.property.name='recordException']",
          message: "An exception event shows the message to every backend. Use SpanRecorder.setError.",
        },
      ],
    },
  },
  { files: ["test/**/*.ts"], rules: { "@typescript-eslint/no-non-null-assertion": "off" } },
  {
    files: ["**/*.{mjs,cjs}"],
    languageOptions: {
      globals: { process: false, console: false, Buffer: false, URL: false, setTimeout: false, fetch: false },
    },
  },
  { files: ["**/*.cjs"], languageOptions: { globals: { __filename: false } } },
);
