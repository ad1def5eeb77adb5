import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/*.test.ts"],
    setupFiles: "test/support/server.ts",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Most of the time goes in waiting for other processes.
    maxWorkers: 3,
    // The tests load the built package as Node would.
    server: { deps: { external: [/\/dist\//] } },
  },
});
