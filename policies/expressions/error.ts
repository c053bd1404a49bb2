/** A mistake in an expression or a template, found at load. */
export class ExpressionError extends Error {
  override readonly name = "ExpressionError";
  /** Where the mistake is in the source, from 0. */
  readonly offset: number;
  /** The source is valid in an agent's runtime, but reads what a gateway never sees, such as `turn_count`. */
  readonly needsRuntime: boolean;

  constructor(message: string, offset: number, needsRuntime = false) {
    super(message);
    this.offset = offset;
    this.needsRuntime = needsRuntime;
  }
}

/** The end of a message about an unknown name. */
export function didYouMean(name: string | undefined): string {
  return name === undefined ? "" : `. Did you mean "${name}"?`;
}
