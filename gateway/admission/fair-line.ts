import TinyQueue from "tinyqueue";

export interface Line<T> {
  readonly size: number;
  push(item: T): void;
  take(): T | undefined;
  /** Undoes `take`. Undo several in reverse order. */
  putBack(item: T): void;
  /** Undoes the charge of a `take` whose item used nothing. */
  refund(item: T): void;
  remove(item: T): void;
}

export class FifoLine<T> implements Line<T> {
  readonly #items: T[] = [];

  get size(): number {
    return this.#items.length;
  }

  push(item: T): void {
    this.#items.push(item);
  }

  take(): T | undefined {
    return this.#items.shift();
  }

  putBack(item: T): void {
    this.#items.unshift(item);
  }

  refund(): void {}

  remove(item: T): void {
    this.#items.splice(this.#items.indexOf(item), 1);
  }
}

interface Flow<T> {
  readonly line: Line<T>;
  /** The virtual time at which the flow's next item is due. */
  tag: number;
  /** The flow's place in the heap. Any other place that names it is stale. */
  place: Place<T> | undefined;
}

interface Place<T> {
  readonly flow: Flow<T>;
  readonly tag: number;
  readonly order: number;
}

/**
 * Start-time fair queueing. Each flow has a tag that moves on by the cost of every item taken from it, and the
 * lowest tag goes next. A flow that was idle starts from the present, so it neither saves up turns nor waits
 * behind another's backlog.
 */
export class FairLine<T extends object> implements Line<T> {
  size = 0;
  readonly #flowOf: (item: T) => string;
  readonly #costOf: (item: T) => number;
  readonly #newLine: () => Line<T>;
  readonly #flows = new Map<string, Flow<T>>();
  #heap = newHeap<T>();
  #virtual = 0;
  #order = 0;

  /** An item's cost must stay the same from its `take` until any `putBack` or `refund`. */
  constructor(flowOf: (item: T) => string, costOf: (item: T) => number, newLine: () => Line<T>) {
    this.#flowOf = flowOf;
    this.#costOf = costOf;
    this.#newLine = newLine;
  }

  /** The tag of the item that `take` would give; Infinity when empty. */
  nextTag(): number {
    return this.#next()?.tag ?? Infinity;
  }

  push(item: T): void {
    const flow = this.#flow(item);
    flow.line.push(item);
    this.size++;
    if (flow.place === undefined) this.#place(flow, Math.max(flow.tag, this.#virtual), ++this.#order);
  }

  take(): T | undefined {
    const flow = this.#next();
    const item = flow?.line.take();
    if (flow === undefined || item === undefined) return undefined;
    this.size--;
    this.#virtual = Math.max(this.#virtual, flow.tag);
    this.#place(flow, flow.tag + this.#costOf(item), ++this.#order);
    return item;
  }

  putBack(item: T): void {
    const flow = this.#flow(item);
    flow.line.putBack(item);
    this.size++;
    this.#uncharge(flow, item);
  }

  refund(item: T): void {
    const flow = this.#flow(item);
    flow.line.refund(item);
    this.#uncharge(flow, item);
  }

  remove(item: T): void {
    const flow = this.#flow(item);
    flow.line.remove(item);
    this.size--;
    if (flow.line.size === 0) flow.place = undefined;
  }

  /** Moves the present forward, to agree with other gateways. With `all`, waiting flows move up to it too. */
  catchUp(virtual: number, all: boolean): void {
    this.#virtual = Math.max(this.#virtual, virtual);
    if (!all) return;
    for (const flow of this.#flows.values()) if (flow.tag < virtual) this.#place(flow, virtual, ++this.#order);
  }

  /** The flows with the most waiting. */
  longest(count: number): string[] {
    const waiting = [...this.#flows].filter(([, { line }]) => line.size > 0);
    return waiting
      .sort(([, a], [, b]) => b.line.size - a.line.size)
      .slice(0, count)
      .map(([name]) => name);
  }

  #uncharge(flow: Flow<T>, item: T): void {
    this.#place(flow, flow.tag - this.#costOf(item), -++this.#order);
  }

  #flow(item: T): Flow<T> {
    const name = this.#flowOf(item);
    let flow = this.#flows.get(name);
    if (flow === undefined) {
      if (this.#flows.size > 2 * this.size + 64) this.#forgetIdle();
      flow = { line: this.#newLine(), tag: this.#virtual, place: undefined };
      this.#flows.set(name, flow);
    }
    return flow;
  }

  #place(flow: Flow<T>, tag: number, order: number): void {
    flow.tag = tag;
    flow.place = flow.line.size > 0 ? { flow, tag, order } : undefined;
    if (flow.place !== undefined) this.#heap.push(flow.place);
    // Trying a blocked item over and over leaves stale places behind the head, where nothing pops them.
    if (this.#heap.length > 2 * this.#flows.size + 64) {
      this.#heap = newHeap(this.#heap.data.filter((place) => place.flow.place === place));
    }
  }

  #next(): Flow<T> | undefined {
    for (let place = this.#heap.peek(); place !== undefined; place = this.#heap.peek()) {
      if (place.flow.place === place) return place.flow;
      this.#heap.pop();
    }
    return undefined;
  }

  #forgetIdle(): void {
    for (const [name, { line }] of this.#flows) if (line.size === 0) this.#flows.delete(name);
  }
}

function newHeap<T>(places: Place<T>[] = []): TinyQueue<Place<T>> {
  return new TinyQueue(places, (a, b) => a.tag - b.tag || a.order - b.order);
}
