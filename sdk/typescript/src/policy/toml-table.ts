/** Reads TOML tables, and remembers the line of each key so that an error can name it. */

import { getStaticTOMLValue, ParseError, parseTOML, traverseNodes, type AST } from "toml-eslint-parser";
import { getField, isFields, type Fields } from "../values/fields.js";
import { PolicyError } from "./error.js";
import { parseWholeNumber, toExact } from "./numbers.js";

/** The keys and array indexes that lead to a value, such as `["check", 0, "max"]`. */
type KeyPath = readonly (string | number)[];

export class TomlTable {
  /** The keys of `linesByPath` are key paths as JSON. It covers the whole file. */
  private constructor(
    private readonly source: string,
    private readonly linesByPath: ReadonlyMap<string, number>,
    private readonly path: KeyPath,
    private readonly values: Fields,
  ) {}

  /** Returns the file's top-level table. `source` names the file in errors. */
  static parse(text: string, source: string): TomlTable {
    try {
      const textWithoutBom = text.replace(/^\uFEFF/, "");
      const program = parseTOML(textWithoutBom, { tomlVersion: "1.0" });

      const linesByPath = new Map<string, number>();
      for (const node of program.body[0].body) collectLines(node, [], linesByPath);
      traverseNodes(program, { enterNode: useBigIntIfRounded, leaveNode: () => undefined });
      return new TomlTable(source, linesByPath, [], getStaticTOMLValue(program));
    } catch (error) {
      if (error instanceof ParseError) throw new PolicyError(source, error.lineNumber, error.message);
      throw error;
    }
  }

  /** Makes an error at the line of `key`, or else at the line of this table's header. */
  error(problem: string, key?: string): PolicyError {
    const keyLine = key === undefined ? undefined : this.#lineOf([...this.path, key]);
    return new PolicyError(this.source, keyLine ?? this.#lineOf(this.path) ?? 1, problem);
  }

  has(key: string): boolean {
    return Object.hasOwn(this.values, key);
  }

  rejectUnknownKeys(knownKeys: readonly string[]): void {
    for (const key of Object.keys(this.values)) {
      if (!knownKeys.includes(key)) throw this.error(`unknown key \`${key}\`; expected ${knownKeys.join(", ")}`, key);
    }
  }

  /** Reads a required value. `expected` describes a valid value, for the error message. */
  get<T>(key: string, isValid: (value: unknown) => value is T, expected: string): T {
    if (!this.has(key)) throw this.error(`\`${key}\` is missing; it must be ${expected}`);
    const value = getField(this.values, key);
    if (!isValid(value)) throw this.error(`\`${key}\` must be ${expected}`, key);
    return value;
  }

  getOneOf<T extends string>(key: string, allowed: readonly T[]): T {
    return this.get(key, (value): value is T => allowed.includes(value as T), `one of ${allowed.join(", ")}`);
  }

  /** Reads an optional array of tables. */
  getTables(key: string): TomlTable[] {
    if (!this.has(key)) return [];
    const tables = this.get(key, isArrayOfTables, `written as [[${key}]]`);
    return tables.map(
      (values, index) => new TomlTable(this.source, this.linesByPath, [...this.path, key, index], values),
    );
  }

  #lineOf(path: KeyPath): number | undefined {
    return this.linesByPath.get(JSON.stringify(path));
  }
}

function isArrayOfTables(value: unknown): value is Fields[] {
  return Array.isArray(value) && value.every(isFields);
}

/** If the node is a whole number that a `number` cannot hold exactly, this changes the node's value to a `bigint`. */
function useBigIntIfRounded(node: AST.TOMLNode): void {
  if (node.type !== "TOMLValue" || (node.kind !== "integer" && node.kind !== "float")) return;
  if (!Number.isInteger(node.value) || Number.isSafeInteger(node.value)) return;

  const writtenValue = node.kind === "integer" ? node.bigint : parseWholeNumber(node.number);
  if (writtenValue !== undefined && writtenValue !== toExact(node.value)) Object.assign(node, { value: writtenValue });
}

/** Records the first line on which each key path at or under `node` appears. */
function collectLines(node: AST.TOMLNode, parentPath: KeyPath, linesByPath: Map<string, number>): void {
  const path = keyPathOf(node, parentPath);
  // A dotted key such as `a.b.c` also introduces `a` and `a.b`.
  for (let length = 1; length <= path.length; length++) {
    const prefix = JSON.stringify(path.slice(0, length));
    if (!linesByPath.has(prefix)) linesByPath.set(prefix, node.loc.start.line);
  }

  if (node.type === "TOMLKeyValue") {
    collectLines(node.value, path, linesByPath);
  } else if (node.type === "TOMLTable" || node.type === "TOMLInlineTable") {
    for (const child of node.body) collectLines(child, path, linesByPath);
  } else if (node.type === "TOMLArray") {
    for (const [index, child] of node.elements.entries()) collectLines(child, [...path, index], linesByPath);
  }
}

function keyPathOf(node: AST.TOMLNode, parentPath: KeyPath): KeyPath {
  if (node.type === "TOMLTable") return node.resolvedKey;
  if (node.type === "TOMLKeyValue") return [...parentPath, ...getStaticTOMLValue(node.key)];
  return parentPath;
}
