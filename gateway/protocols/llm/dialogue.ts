import type { Route } from "../../../policies/policy.ts";
import { type Charge, type Estimate, NO_CHARGE } from "../../../policies/usage.ts";
import { MAX_ID_LENGTH } from "../../bounds.ts";
import { Failure } from "../../failures.ts";
import { HttpDialogue } from "../http/dialogue.ts";
import { editMembers } from "../json/edit.ts";
import { Outline } from "../json/outline.ts";
import { isObject, member, parseJson } from "../json/parse.ts";
import type { Dialogue, Edits, Notice, Params, ReplyHead, ReplyReader, Request } from "../protocol.ts";
import { type Judged, reconcile } from "../spellings.ts";
import type { Api } from "./api.ts";
import { Bill } from "./bill.ts";
import type { Endpoint } from "./endpoints.ts";
import { type Dialect, errorBody } from "./errors.ts";
import { askForUsage } from "./openai.ts";
import type { PriceBook } from "./prices.ts";
import { BULKY } from "./prompt.ts";
import { readerFor } from "./readers.ts";
import { objectOf } from "./usage.ts";

/** What all of one upstream's dialogues share. */
export interface Host {
  readonly name: string;
  readonly dialect: Dialect;
  readonly prices: PriceBook;
  readonly judged: Judged;
  readonly routes: readonly Route[];
}

const FREE_OF_CHARGE: Estimate = { tokens: 0, nanodollars: 0, metered: false };

type Outgoing = ReturnType<Dialogue["outgoing"]>;

/** A request to a model provider whose tokens the gateway does not count. Its params are read as plain HTTP's are. */
export class ProviderDialogue implements Dialogue {
  readonly counts: boolean;
  readonly tool: string | undefined;
  model = "";
  estimate: Estimate | undefined;
  cacheable = false;
  /** A note that the client never saw would be missing from its next request, and break signed reasoning. */
  readonly carriesMessages = false;
  readonly inspect = undefined;
  protected readonly request: Request;
  readonly #dialect: Dialect;
  readonly #plain: HttpDialogue;

  constructor(host: Host, { name, dialect, unmeterable }: Endpoint, request: Request) {
    this.counts = name !== undefined || isRouted(host, request);
    this.tool = name && `${host.name}.${name}`;
    if (unmeterable !== undefined) this.estimate = { tokens: 0, nanodollars: undefined, metered: false, unmeterable };
    else if (name === undefined) this.estimate = FREE_OF_CHARGE;
    this.request = request;
    this.#dialect = dialect ?? host.dialect;
    this.#plain = new HttpDialogue(request, host.judged);
  }

  params(): Params {
    return this.#plain.params();
  }

  identity(): string {
    return this.#plain.identity();
  }

  outgoing(edits: Edits | undefined): Outgoing {
    return this.#plain.outgoing(edits);
  }

  reader(_head: ReplyHead): ReplyReader | undefined {
    return undefined;
  }

  unanswered(): Charge {
    return NO_CHARGE;
  }

  annotatable(): boolean {
    return false;
  }

  resultValue(body: Buffer): unknown {
    return this.#plain.resultValue(body);
  }

  annotate(): undefined {
    return undefined;
  }

  adopt(body: Buffer): Buffer {
    return body;
  }

  refusal(status: number, notice: Notice): { status: number; body: Buffer } {
    const code = notice.status ?? "blocked";
    const error = errorBody(this.#dialect, status, code, notice.message ?? code);
    return { status, body: this.answer({ spendgate: notice, ...error }) };
  }

  answer(value: unknown): Buffer {
    return this.#plain.answer(value);
  }
}

/** A call whose tokens are held before it goes and read from its reply. */
export class ModelDialogue extends ProviderDialogue {
  readonly #host: Host;
  readonly #pathModel: string | undefined;
  /** For the request as the caller sent it, and as it went upstream. */
  readonly #asked: Bill;
  #bill: Bill;
  #params: Params | undefined;
  /** Dropped once the call leaves, so that a long stream does not keep its prompt twice. */
  #outline: Outline | undefined;
  #hidesUsage = false;
  #sentAtMs: number | undefined;

  constructor(host: Host, endpoint: Endpoint, api: Api, pathModel: string | undefined, request: Request) {
    super(host, endpoint, request);
    this.#host = host;
    this.#pathModel = pathModel;
    this.#outline = outlineOf(request.body);
    this.#asked = this.#billFor(api, this.#outline);
    this.#bill = this.#asked;
    this.model = this.#bill.model;
    this.estimate = this.#bill.estimate;
    this.cacheable = !this.#bill.ask.streams && this.estimate.unmeterable === undefined;
  }

  #billFor(api: Api, outline: Outline): Bill {
    const model = this.#pathModel ?? member(outline.value, "model") ?? "";
    if (typeof model !== "string" || model.length > MAX_ID_LENGTH) {
      throw new Failure("bad_request", `The model must be a name of at most ${MAX_ID_LENGTH} characters.`);
    }
    return new Bill(api, model, outline, this.#host.prices);
  }

  /** Providers take no setting of a model from the query string, and Google's may hold a key. */
  override params(): Params {
    if (this.#params !== undefined) return this.#params;
    const outline = this.#outline;
    const whole = outline ? outline.whole(outline.value) : parseJson(this.request.body as Buffer);
    const params = { ...objectOf(whole) };
    if (this.#pathModel !== undefined) params.model = this.#pathModel;
    reconcile(params, [params], this.#host.judged);
    this.#params = params;
    return params;
  }

  override outgoing(edits: Edits | undefined): Outgoing {
    const { api } = this.#asked;
    const { provider } = this.#host.prices;
    let body = this.request.body as Buffer;
    let outline = this.#outline ?? outlineOf(body);
    this.#outline = undefined;
    this.#sentAtMs = performance.now();
    this.#bill = this.#asked;
    if (changesParams(edits)) {
      body = editMembers(body, edits.set, edits.remove);
      outline = outlineOf(body);
      this.#bill = this.#billFor(api, outline);
    }
    const parsed = objectOf(outline.value);
    const affordable = edits?.outputLimit;
    if (affordable !== undefined && affordable < (this.#bill.ask.outputLimit ?? Number.POSITIVE_INFINITY)) {
      body = api.limit(body, parsed, affordable, provider);
      this.#bill.limitOutput(affordable);
    }
    this.#hidesUsage = this.#bill.ask.omitsUsage === true;
    if (this.#hidesUsage) body = askForUsage(body, parsed);
    return body === this.request.body ? undefined : { query: this.request.query, body };
  }

  override reader(head: ReplyHead): ReplyReader {
    return readerFor(head, this.#bill, this.#hidesUsage, () => this.unanswered());
  }

  override unanswered(): Charge {
    return this.#bill.unanswered(this.#sentAtMs === undefined ? 0 : performance.now() - this.#sentAtMs);
  }
}

/** An operator who names a free endpoint as a tool means it to be counted. */
function isRouted({ routes }: Host, { method, normalisedPath }: Request): boolean {
  return routes.some((route) => (route.method ?? method) === method && route.matches(normalisedPath));
}

function changesParams(edits: Edits | undefined): edits is Edits {
  return edits !== undefined && (edits.remove.length > 0 || Object.keys(edits.set).length > 0);
}

function outlineOf(body: Buffer | undefined): Outline {
  const outline = body?.length ? new Outline(body, BULKY) : undefined;
  if (!isObject(outline?.value)) throw new Failure("bad_request", "A model call needs a JSON object as its body.");
  return outline;
}
