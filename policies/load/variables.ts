/** `{{env.X}}`, `{{secret.X}}` and `{{env.X ?? 'default'}}`, which are filled in as the policy loads. */

import { suggestion } from "./spelling.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Substitution {
  /** As written, such as `env.BRAVE_KEY`. */
  readonly name: string;
  /** Undefined when the variable is unset and has no default. */
  readonly value: string | undefined;
  readonly offset: number;
}

export interface Resolved {
  readonly text: string;
  readonly substitutions: readonly Substitution[];
  /** Where the first thing starts that was meant as a variable and is not a sound `env` or `secret` one. */
  readonly strayOffset: number | undefined;
}

const VARIABLE = String.raw`(?:env|secret)\.[\w.-]+`;
const TERM = String.raw`${VARIABLE}|'[^']*'|"[^"]*"|-?\d[\w.]*|true|false`;
const REFERENCE = new RegExp(String.raw`\{\{\s*(${VARIABLE}(?:\s*\?\?\s*(?:${TERM}))*)\s*\}\}`, "g");
const TERMS = new RegExp(TERM, "g");
/** Also the shell's spellings: taken literally, `$ACME_KEY` would be a key that anyone could guess. */
const STRAY = /\{\{|\{\s*(?:env|secret)\.|\$\{\w+|^(?:Bearer )?\$[A-Z][A-Z0-9_]*$/;

export function resolveVariables(written: string, env: Environment): Resolved {
  const substitutions: Substitution[] = [];
  const text = written.replace(REFERENCE, (_, chain: string, offset: number) => {
    const terms = chain.match(TERMS) ?? [];
    for (const term of terms) {
      if (!/^(env|secret)\./.test(term)) return term.replace(/^["']|["']$/g, "");
      const value = variable(env, withoutPrefix(term));
      if (value === undefined) continue;
      substitutions.push({ name: term, value, offset });
      return value;
    }
    const name = terms[0] ?? "";
    substitutions.push({ name, value: undefined, offset });
    return `unset-${withoutPrefix(name)}`;
  });
  const stray = STRAY.exec(written.replace(REFERENCE, (reference) => " ".repeat(reference.length)));
  return { text, substitutions, strayOffset: stray?.index };
}

/** An empty variable is unset. A value read from a file often ends in a line break that is no part of it. */
export function variable(env: Environment, name: string): string | undefined {
  return (Object.hasOwn(env, name) && env[name]?.trim()) || undefined;
}

export function describeUnset(reference: string, env: Environment): string {
  const name = withoutPrefix(reference);
  const others = Object.keys(env).filter((other) => other !== name);
  const advice = suggestion(name, others) ?? `Set it, or give a default: {{${reference} ?? 'value'}}.`;
  return `the environment variable ${name} is ${env[name] === undefined ? "not set" : "empty"}. ${advice}`;
}

function withoutPrefix(reference: string): string {
  return reference.slice(reference.indexOf(".") + 1);
}
