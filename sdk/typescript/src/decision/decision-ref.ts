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

/** A decision that leads to a consequential step is consequential too, so a full export queue drops it last. */
export function markConsequential(decision: DecisionRef | undefined): void {
  if (decision?.localRecord) decision.localRecord.isConsequential = true;
}
