import type { Hook, Limit, Policy, Position } from "../policy.ts";
import { declareAppTools, declaresCache, readRateLimits, readRunTokens } from "./app.ts";
import { formatPosition, type Mistake, PolicyError } from "./errors.ts";
import { isGate, picksByName, readHooks } from "./hooks.ts";
import { checkLayout } from "./layout.ts";
import { readLimits, readQuotas } from "./limits.ts";
import { mergeBlocks } from "./merge.ts";
import { Names } from "./names.ts";
import { parseSource, type Source } from "./parse.ts";
import { Reader } from "./reader.ts";
import { type Flags, override, readSettings, storeSecrets, withOverrides } from "./settings.ts";
import { readCallers, withTenantOverrides } from "./tenants.ts";
import { find, type Node } from "./tree.ts";
import { readUpstreams } from "./upstreams.ts";
import type { Environment } from "./variables.ts";

export type { Flags, Source };

export interface LoadOptions {
  readonly env: Environment;
  readonly flags?: Flags;
  /** `placeholder` is for commands that send nothing, and so need no credentials. */
  readonly unsetVariables?: "error" | "placeholder";
}

/** Throws a `PolicyError` that lists the mistakes. */
export async function loadPolicy(sources: readonly Source[], options: LoadOptions): Promise<Policy> {
  const { env, flags = {} } = options;
  const roots = parseAll(sources);
  const reader = new Reader(env, options.unsetVariables === "placeholder");
  const names = new Names();
  for (const root of roots) checkLayout(reader, root);
  const merged = mergeBlocks(
    reader,
    "gateway",
    roots.map((root) => find(root, "gateway")),
  );
  const gateway = withOverrides(reader, merged, flags, env);

  const fromFlags = { url: override("upstream", flags, env), tool: override("tool", flags, env) };
  const declared = await readUpstreams(reader, names, find(gateway, "upstreams"), fromFlags);
  const upstreams = [...declared.values()].flatMap(({ upstream }) => upstream ?? []);
  const cacheTools = declaresCache(roots);
  declareAppTools(names, roots);
  for (const name of cacheTools ? ["cache.get", "cache.set"] : []) names.declareTool(name, "app");
  const sound = reader.mistakeCount === 0 ? upstreams : undefined;
  const { hooks, skipped } = await readHooks({ reader, names, upstreams: sound }, roots);

  const beforeLimits = reader.mistakeCount;
  const general = [
    ...(await readLimits(reader, names, find(gateway, "limits"), declared)),
    ...readRateLimits(reader, names, roots),
    ...readRunTokens(reader, roots),
    ...(await readQuotas(reader, declared)),
  ];
  const limits = withTenantOverrides(reader, gateway, general, reader.mistakeCount === beforeLimits);
  const { tenants, serviceKeys } = readCallers(reader, gateway);
  const hooksAudit = hooks.some(({ actions }) => actions.some(({ type }) => type === "audit"));
  const settings = readSettings(reader, gateway, hooksAudit);

  reportRepeatedIds(reader, [...hooks, ...general]);
  names.reportSlips(reader);
  if (reader.mistakeCount > 0) throw new PolicyError(inFileOrder(reader.mistakes(), sources));

  const secrets = new Set([
    ...serviceKeys,
    ...[...tenants.values()].flatMap(({ keys }) => keys),
    ...[...declared.values()].flatMap((upstream) => upstream.secrets),
    ...reader.secretValues(),
    ...storeSecrets(settings),
  ]);
  return {
    upstreams,
    hooks,
    skipped,
    limits,
    tenants,
    serviceKeys,
    toolNames: names.toolNames(),
    capsByToolName: capsByToolName(hooks, limits),
    cacheTools,
    secrets: [...secrets],
    settings,
  };
}

function parseAll(sources: readonly Source[]): Node[] {
  const mistakes: Mistake[] = [];
  const roots = sources.flatMap((source) => {
    try {
      return [parseSource(source)];
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      for (const mistake of error.mistakes) mistakes.push(mistake);
      return [];
    }
  });
  if (mistakes.length > 0) throw new PolicyError(mistakes);
  return roots;
}

/** Refusals and metrics name a rule by its id alone, be it a hook or a limit. */
function reportRepeatedIds(reader: Reader, rules: readonly (Hook | Limit)[]): void {
  const seen = new Map<string, Position>();
  for (const { id, at } of rules) {
    const first = seen.get(id);
    if (first) reader.report(at, `the id "${id}" is also used at ${formatPosition(first)}.`);
    else seen.set(id, at);
  }
}

/** A shadow rule refuses nothing, so it is no reason to refuse a call that has no name. */
function capsByToolName(hooks: readonly Hook[], limits: readonly Limit[]): boolean {
  return (
    hooks.some((hook) => !hook.shadow && isGate(hook) && picksByName(hook.condition)) ||
    limits.some((limit) => !limit.shadow && limit.tools !== undefined)
  );
}

function inFileOrder(mistakes: Mistake[], sources: readonly Source[]): Mistake[] {
  const files = sources.map(({ file }) => file);
  return mistakes.sort(
    ({ at: a }, { at: b }) => files.indexOf(a.file) - files.indexOf(b.file) || a.line - b.line || a.column - b.column,
  );
}
