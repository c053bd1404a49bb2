/** Sizes up a request's input. The three providers' shapes don't clash, so one walk reads them all. */

import type { Outline } from "../json/outline.ts";
import { isObject, type JsonObject } from "../json/parse.ts";
import { lengthOf, Texts } from "./tokens.ts";
import { objectOf, textOf } from "./usage.ts";

/** What differs between providers' models. */
export interface Scale {
  /** Their tokens for each one that `Texts` counts. */
  readonly text: number;
  /** Providers scale an image down, so its cost has a bound whatever its size. */
  readonly image: number;
}

/** Role markers and the start of the answer. */
const REQUEST_TOKENS = 4;
/** Quotes, a colon and a comma, or what a provider writes in their place. */
const MEMBER_TOKENS = 2;
const PAGE_TOKENS = 3000;
const PAGE_BYTES = 50_000;
const MAX_GUESSED_PAGES = 100;
/** 32 tokens a second at 32 kbit/s. */
const RECORDING_BYTES_PER_TOKEN = 125;
/** A document or recording that the request only points to. */
const LINKED_TOKENS = 10_000;
/** Earlier reasoning comes back encrypted, in base64, and is billed as the text that it was. */
const SEALED_CHARACTERS_PER_TOKEN = 3;

/** Top-level members whose strings are read here and nowhere else, so that an `Outline` may leave the long ones out. */
export const BULKY: ReadonlySet<string> = new Set(
  "messages system input instructions prompt contents content systemInstruction system_instruction requests".split(" "),
);
/** Top-level members that the model never reads. */
const SETTINGS = new Set(["model", "metadata", "user", "stream_options", "service_tier", "prompt_cache_key"]);
const SEALED = new Set(["signature", "thoughtSignature", "thought_signature", "encrypted_content", "encrypted_index"]);
/** Members that hold the caller's own JSON, which is text to the model whatever it looks like. */
const FREE_FORM = new Set(["input", "args", "response", "parameters", "input_schema", "schema"]);

export class Prompt {
  /** Includes `audioTokens`. */
  readonly tokens: number;
  audioTokens = 0;
  /** The longest-lived cache that a `cache_control` asks for. */
  cache: "none" | "minutes" | "hour" = "none";
  readonly #outline: Outline;
  readonly #scale: Scale;
  readonly #texts: Texts;

  constructor(outline: Outline, scale: Scale) {
    const request = objectOf(outline.value);
    this.#outline = outline;
    this.#scale = scale;
    this.#texts = new Texts(outline.body);
    let tokens = REQUEST_TOKENS;
    for (const key in request) {
      const value = request[key];
      if (key === "cache_control") this.#noteCache(value);
      else if (typeof value !== "number" && !SETTINGS.has(key)) tokens += this.#value(value, false);
    }
    this.tokens = Math.ceil(tokens + this.#texts.tokens() * scale.text);
  }

  #sealed(text: string): number {
    return lengthOf(this.#outline.cutOf(text) ?? text) / SEALED_CHARACTERS_PER_TOKEN;
  }

  /** Like the methods below, gives the tokens of all but the text, which it adds to `#texts`. */
  #value(value: unknown, freeForm: boolean): number {
    if (typeof value === "string") {
      this.#texts.add(this.#outline.cutOf(value) ?? value);
      return 0;
    }
    // Outside the caller's own JSON, a list of numbers is a prompt that is already tokens.
    if (typeof value === "number") return freeForm ? String(value).length + 1 : 1;
    if (isObject(value)) return (freeForm ? undefined : this.#media(value)) ?? this.#members(value, freeForm);
    if (!Array.isArray(value)) return 1;
    let tokens = 0;
    for (const element of value) tokens += this.#value(element, freeForm) + (typeof element === "number" ? 0 : 1);
    return tokens;
  }

  #members(object: JsonObject, freeForm: boolean): number {
    let tokens = 0;
    for (const key in object) {
      const value = object[key];
      if (key === "cache_control") this.#noteCache(value);
      if (!freeForm && typeof value === "string" && SEALED.has(key)) tokens += this.#sealed(value);
      else {
        this.#texts.add(key);
        tokens += MEMBER_TOKENS + this.#value(value, freeForm || (typeof value !== "string" && FREE_FORM.has(key)));
      }
    }
    return tokens;
  }

  #noteCache(control: unknown): void {
    if (objectOf(control).ttl === "1h") this.cache = "hour";
    else if (control && this.cache === "none") this.cache = "minutes";
  }

  /** Goes by where data stands, never by how it looks: base64 in a text part is billed as text. */
  #media(part: JsonObject): number | undefined {
    if (part.cache_control) this.#noteCache(part.cache_control);
    switch (part.type) {
      case "image":
      case "image_url":
      case "input_image":
      case "computer_screenshot":
      case "image_generation_call":
        return this.#scale.image;
      case "input_audio":
        return this.#blob("audio/", objectOf(part.input_audio).data);
      case "video_url":
        return LINKED_TOKENS;
      case "file":
        return this.#dataUrl(objectOf(part.file).file_data);
      case "input_file":
        return this.#dataUrl(part.file_data);
      case "document": {
        const { type, media_type, data } = objectOf(part.source);
        return type === "text" || type === "content" ? undefined : this.#blob(media_type, data);
      }
      case "redacted_thinking":
        return this.#sealed(textOf(part.data) ?? "");
      case undefined: {
        const blob = part.inlineData ?? part.inline_data ?? part.fileData ?? part.file_data;
        return isObject(blob) ? this.#blob(blob.mimeType ?? blob.mime_type, blob.data) : undefined;
      }
      default:
        return undefined;
    }
  }

  #dataUrl(written: unknown): number {
    const url = this.#outline.whole(written);
    const head = /^data:([^;,]*)[^,]{0,200},/.exec(textOf(url)?.slice(0, 400) ?? "");
    return head
      ? this.#file(head[1], () => (url as string).slice(head[0].length))
      : this.#file("application/pdf", () => url);
  }

  #blob(mediaType: unknown, data: unknown): number {
    return this.#file(this.#outline.whole(mediaType), () => this.#outline.whole(data));
  }

  #file(mediaType: unknown, read: () => unknown): number {
    const type = textOf(mediaType)?.toLowerCase() ?? "";
    if (type.startsWith("image/")) return this.#scale.image;
    const base64 = read();
    if (typeof base64 !== "string") return LINKED_TOKENS;
    if (/^text\/|json|xml|script/.test(type)) {
      this.#texts.add(Buffer.from(base64, "base64").toString());
      return 0;
    }
    if (!/^(?:audio|video)\//.test(type)) return pages(Buffer.from(base64, "base64")) * PAGE_TOKENS;
    const tokens = Math.ceil(Buffer.byteLength(base64, "base64") / RECORDING_BYTES_PER_TOKEN);
    if (type.startsWith("audio/")) this.audioTokens += tokens;
    return tokens;
  }
}

/** A PDF names each page in the clear unless it compresses its objects. Then only its size is there to go by. */
function pages(document: Buffer): number {
  const named = document.toString("latin1").match(/\/Type ?\/Page\b/g)?.length;
  return named ?? Math.min(Math.ceil(document.length / PAGE_BYTES), MAX_GUESSED_PAGES);
}
