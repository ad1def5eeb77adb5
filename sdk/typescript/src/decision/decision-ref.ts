/** A reference to a decision, which the actions that follow from that decision hold. */
export interface DecisionRef {
  /** The id of the decision's span. */
  readonly id: string;
  /**
   * The decision's step while it is open, and then its item in the export queue. Absent if the decision was made in
   * another process.
   */
  localRecord?: { isConsequential: boolean } | undefined;
}

/** Makes a full export queue drop this decision last. Call it when the decision leads to a consequential step. */
export function markConsequential(decision: DecisionRef | undefined): void {
  if (decision?.localRecord) decision.localRecord.isConsequential = true;
}
