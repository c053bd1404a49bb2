/** Arrays that grow a page at a time, since copying a million entries to grow one would stall every call. */

const PAGE_BITS = 12;
const PAGE_SIZE = 1 << PAGE_BITS;
const PAGE_MASK = PAGE_SIZE - 1;

/** Numbers outside the garbage collector's heap. All 0 at first. */
export class NumberColumn {
  private readonly pages: Float64Array[] = [];

  get(index: number): number {
    const page = index >>> PAGE_BITS;
    return page < this.pages.length ? ((this.pages[page] as Float64Array)[index & PAGE_MASK] as number) : 0;
  }

  set(index: number, value: number): void {
    const page = index >>> PAGE_BITS;
    while (page >= this.pages.length) this.pages.push(new Float64Array(PAGE_SIZE));
    (this.pages[page] as Float64Array)[index & PAGE_MASK] = value;
  }
}

export class Column<T> {
  private readonly pages: (T | undefined)[][] = [];

  get(index: number): T | undefined {
    return this.pages[index >>> PAGE_BITS]?.[index & PAGE_MASK];
  }

  set(index: number, value: T | undefined): void {
    const page = index >>> PAGE_BITS;
    while (page >= this.pages.length) this.pages.push(new Array(PAGE_SIZE).fill(undefined));
    (this.pages[page] as (T | undefined)[])[index & PAGE_MASK] = value;
  }
}
