/** Reads the documents that a search found, in the forms that stores and frameworks give them. */

import { getField } from "./fields.js";

/** What is recorded of a document. Each field is optional. */
export interface DocumentFields {
  /** The store's id for the document or chunk. */
  id?: string | number | undefined;
  /** A file name, path or URL. */
  source?: string | undefined;
  text?: string | undefined;
  /** Higher is better. */
  score?: number | undefined;
}

// Every SDK tries the same keys in the same order. sdk/README.md lists them.
const WRAPPER_KEYS = ["node", "document", "payload", "_source"];
const ID_KEYS = ["id", "id_", "_id"];
const SOURCE_KEYS = ["source", "file_name", "filename", "file_path", "path", "url"];
const TEXT_KEYS = ["text", "page_content", "pageContent", "content", "document", "body"];
const SCORE_KEYS = ["score", "_score", "similarity", "relevance_score", "relevanceScore"];

/** Reads a text, an object, or a pair of one of those and its score. */
export function readDocument(original: unknown): DocumentFields {
  const isPair = Array.isArray(original) && original.length === 2 && typeof original[1] === "number";
  const content: unknown = isPair ? original[0] : original;
  const pairedScore: unknown = isPair ? original[1] : undefined;

  const holders = holdersOf(content);
  const valuesUnder = (keys: string[]) => holders.flatMap((holder) => keys.map((key) => getField(holder, key)));
  return {
    id: valuesUnder(ID_KEYS).find(isName)?.toString().toWellFormed(),
    source: valuesUnder(SOURCE_KEYS).find(isName)?.toString().toWellFormed(),
    text: [content, ...valuesUnder(TEXT_KEYS)].find(isText)?.toWellFormed(),
    score: [pairedScore, ...valuesUnder(SCORE_KEYS)].find(isScore),
  };
}

/** The objects that may hold the document's fields: itself, what it wraps, and then their metadata. */
function holdersOf(document: unknown): unknown[] {
  const holders = [document, ...WRAPPER_KEYS.map((key) => getField(document, key))];
  const metadata = holders.map((holder) => getField(holder, "metadata"));
  return [...holders, ...metadata].filter((holder) => typeof holder === "object" && holder !== null);
}

function isName(value: unknown): value is string | number | bigint {
  return (isText(value) && value !== "") || Number.isInteger(value) || typeof value === "bigint";
}

function isText(value: unknown): value is string {
  return typeof value === "string";
}

function isScore(value: unknown): value is number {
  return Number.isFinite(value);
}
