/** Records a search for documents: an observation that also lists what was found, kept and dropped. */

import { andThen, type Awaitable } from "./awaitable.js";
import { recordObservation } from "./observation.js";
import type { SpanRecorder } from "./tracing/span-recorder.js";
import { readDocument, type DocumentFields } from "./values/documents.js";
import { MAX_VALUE_BYTES, serialiseLine, typeName } from "./values/serialise.js";
import type { RejectionReason } from "./vocabulary.js";
import { warnOnce } from "./warn.js";

const DOCUMENTS_ATTRIBUTE = "untaken.retrieval.documents";
const MAX_DOCUMENTS = 10_000;
/** A query may be a whole message from the user, so it gets more room than a line. */
const MAX_QUERY_BYTES = 64 * 1024;

export interface RetrieveOptions<T = unknown> {
  /** What was searched for. */
  query?: string | undefined;
  /** The most documents to keep. */
  topK?: number | undefined;
  /** The least score that a kept document has. A document with no score passes. */
  threshold?: number | undefined;
  /** Gives the fields of a document whose own have other names. */
  describe?: ((document: T) => DocumentFields) | undefined;
  /** Under replay, produces other documents that the search might have found. */
  simulator?: (() => Awaitable<readonly T[]>) | undefined;
}

type Cutoffs = Pick<RetrieveOptions, "topK" | "threshold">;

/** A document as it is on the wire. */
interface DocumentRecord extends DocumentFields {
  kept: boolean;
  reason: RejectionReason | undefined;
}

/**
 * Records a search for documents, and returns those that `threshold` and `topK` keep, in their order.
 *
 * @param source What was searched. `consume` and a replay's interventions refer to the retrieval by this name.
 * @param search A function that returns the documents, best first, or the documents themselves. A replay does not call
 *   the function. A document is a text, an object such as LangChain's or LlamaIndex's, or a pair of one of those and
 *   its score.
 */
export function retrieve<T>(
  source: string,
  search: PromiseLike<readonly T[]> | (() => PromiseLike<readonly T[]>),
  options?: RetrieveOptions<T>,
): Promise<T[]>;
export function retrieve<T>(
  source: string,
  search: readonly T[] | (() => readonly T[]),
  options?: RetrieveOptions<T>,
): T[];
export function retrieve(source: string, search: unknown, options: RetrieveOptions = {}): unknown {
  const cutoffs = checkCutoffs(options);
  const query = options.query == null ? undefined : serialiseLine(options.query, MAX_QUERY_BYTES).text;
  let records: DocumentRecord[] | undefined;

  // The observation's value is all that the search found, so that a replay applies the code's present cut-offs.
  const found = recordObservation(source, search, {
    simulator: options.simulator,
    query,
    onStart: (recorder) => recorder.setPayloadLine("untaken.retrieval.query", options.query, MAX_QUERY_BYTES),
    onValue(recorder, documents) {
      if (!Array.isArray(documents)) return;
      records = judge(source, documents, cutoffs, options.describe);
      recordDocuments(recorder, records, cutoffs);
    },
  });

  return andThen(found, (documents) => {
    if (!Array.isArray(documents)) {
      warnOnce(`retrieve ${source}`, `The search of "${source}" gave no array, so no cut-off is applied to it.`);
      return documents;
    }
    // Outside a run nothing is recorded, but the cut-offs still apply.
    const verdicts = records ?? judge(source, documents, cutoffs, options.describe);
    return (documents as unknown[]).filter((_, index) => verdicts[index]?.kept);
  });
}

/** Leaves out a limit that makes no sense, with a warning. */
function checkCutoffs({ topK, threshold }: Cutoffs): Cutoffs {
  const cutoffs: Cutoffs = {};
  if (topK !== undefined && Number.isSafeInteger(topK) && topK >= 0) {
    cutoffs.topK = topK;
  } else if (topK != null) {
    warnOnce("retrieve topK", "A retrieval's topK must be a whole number from 0, so it is ignored.");
  }
  if (Number.isFinite(threshold)) {
    cutoffs.threshold = threshold;
  } else if (threshold != null) {
    warnOnce("retrieve threshold", "A retrieval's threshold must be a finite number, so it is ignored.");
  }
  return cutoffs;
}

/** Reads each document, and says whether the cut-offs keep it. */
function judge(
  source: string,
  documents: unknown[],
  { topK = Infinity, threshold = -Infinity }: Cutoffs,
  describe: RetrieveOptions["describe"],
): DocumentRecord[] {
  const records: DocumentRecord[] = [];
  let keptCount = 0;
  for (const document of documents) {
    const fields = readSafely(source, document, describe);
    let reason: RejectionReason | undefined;
    if (fields.score !== undefined && fields.score < threshold) {
      reason = "below_threshold";
    } else if (keptCount >= topK) {
      reason = "outranked";
    } else {
      keptCount += 1;
    }
    records.push({ ...fields, kept: reason === undefined, reason });
  }
  return records;
}

function readSafely(source: string, document: unknown, describe: RetrieveOptions["describe"]): DocumentFields {
  try {
    return readDocument(describe ? describe(document) : document);
  } catch (error) {
    warnOnce(`describe ${source}`, `Reading a document of "${source}" threw ${typeName(error)}.`);
    return describe ? readSafely(source, document, undefined) : {};
  }
}

/** Puts the scores and verdicts on the span, and the same with each id, source and text in the payload. */
function recordDocuments(recorder: SpanRecorder, allRecords: DocumentRecord[], cutoffs: Cutoffs): void {
  const records = allRecords.slice(0, MAX_DOCUMENTS);
  const wasTooLarge = dropTextsToFit(records);
  if (wasTooLarge || records.length < allRecords.length) recorder.markCut(DOCUMENTS_ATTRIBUTE);

  const masked = records.map(({ score, kept, reason }) => ({ score, kept, reason }));
  recorder
    .setAttribute("untaken.retrieval.top_k", cutoffs.topK)
    .setAttribute("untaken.retrieval.threshold", cutoffs.threshold)
    .setJsonAttribute(DOCUMENTS_ATTRIBUTE, masked)
    .setPayloadUnredactedList(DOCUMENTS_ATTRIBUTE, records);
}

/** Removes texts, longest first, until the list is small enough to send. Returns true if it was too large. */
function dropTextsToFit(records: DocumentRecord[]): boolean {
  let excessBytes = -MAX_VALUE_BYTES + "[".length;
  for (const record of records) excessBytes += jsonBytes(record) + ",".length;
  if (excessBytes <= 0) return false;

  const longestFirst = records.toSorted((first, second) => (second.text?.length ?? 0) - (first.text?.length ?? 0));
  for (const record of longestFirst) {
    if (excessBytes <= 0) break;
    excessBytes -= Buffer.byteLength(record.text ?? "");
    record.text = undefined;
  }
  return true;
}

function jsonBytes(record: DocumentRecord): number {
  return Buffer.byteLength(JSON.stringify(record));
}
