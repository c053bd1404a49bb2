export { ExpressionError } from "./error.ts";
export { compileExpression } from "./expression.ts";
export { compileTemplate, compileValue } from "./template.ts";
export type { Context } from "./variables.ts";
