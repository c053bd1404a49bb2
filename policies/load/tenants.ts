import type { Limit, Position, Tenant } from "../policy.ts";
import { formatPosition } from "./errors.ts";
import type { Reader } from "./reader.ts";
import { advice } from "./spelling.ts";
import { find, isBlank, type Node, oneOrMany, textNode } from "./tree.ts";
import * as v from "./values.ts";

export const key = v.matching("ASCII text with no spaces", /^[\x21-\x7e]+$/, { secret: true });

export const tenantSchema = v.mapping({
  weight: v.weight.optional().describe("The tenant's share of a busy quota, against the others'. Default: 1."),
  keys: v.later,
  limits: v.later,
});

export interface Callers {
  readonly tenants: ReadonlyMap<string, Tenant>;
  readonly serviceKeys: readonly string[];
}

export function readCallers(reader: Reader, gateway: Node): Callers {
  const owners = new Map<string, { readonly owner: string; readonly at: Position }>();
  const readKeys = (block: Node | undefined, owner: string): string[] =>
    // With its last key commented out, a gateway would let anyone in, so a blank is read as an empty key.
    (block && isBlank(block) ? [block] : oneOrMany(block)).flatMap((node) => {
      const value = reader.read(key, node, `a key of ${owner}`);
      if (value === undefined) return [];
      const first = owners.get(value);
      if (!first) owners.set(value, { owner, at: node.at });
      else if (first.owner !== owner) {
        reader.report(node.at, `${owner} has the same key as ${first.owner}, at ${formatPosition(first.at)}.`);
      }
      return first ? [] : [value];
    });
  const serviceKeys = readKeys(find(gateway, "service_keys"), "service_keys");
  const tenants = new Map<string, Tenant>();
  for (const [id, { keyAt, node }] of reader.entries(find(gateway, "tenants"), "tenants")) {
    reader.read(v.name, textNode(id, keyAt), "a tenant's id");
    const weight = reader.read(tenantSchema, node, `tenant ${id}`)?.weight ?? 1;
    tenants.set(id, { keys: readKeys(find(node, "keys"), `tenant ${id}`), weight });
  }
  return { tenants, serviceKeys };
}

/** `complete` is false when a limit failed to load, and so an unknown id may be that limit's. */
export function withTenantOverrides(
  reader: Reader,
  gateway: Node,
  limits: readonly Limit[],
  complete: boolean,
): Limit[] {
  const byId = new Map(limits.map((limit) => [limit.id, { ...limit, overrides: new Map<string, number>() }]));
  const tenants = find(gateway, "tenants");
  for (const [tenant, entry] of tenants?.kind === "mapping" ? tenants.entries : []) {
    for (const [id, { keyAt, node }] of reader.entries(find(entry.node, "limits"), `limits in tenant ${tenant}`)) {
      const limit = byId.get(id);
      if (limit?.per === "global") {
        reader.report(keyAt, `tenant ${tenant} can't override ${id}, which all tenants share.`);
      } else if (limit) {
        const max = reader.read(limit.unit === "usd" ? v.nanodollars : v.count, node, `${id} in tenant ${tenant}`);
        if (max !== undefined) limit.overrides.set(tenant, max);
      } else if (complete) {
        reader.report(keyAt, `unknown limit "${id}" in tenant ${tenant}. ${advice(id, [...byId.keys()])}`);
      }
    }
  }
  return [...byId.values()];
}
