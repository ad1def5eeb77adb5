// Runs an export of an app once, as production would.
const [file, name, ...args] = process.argv.slice(2);
const app = await import(file);
await (app[name] ?? app.default[name])(...args);
