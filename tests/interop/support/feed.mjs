// A growing list that tests wait on, in place of sleeping.

const PATIENCE_MS = 30_000;

export class Feed {
  items = [];
  #waiters = new Set();
  #taken = new Set();

  constructor(name) {
    this.name = name;
  }

  push(item) {
    this.items.push(item);
    for (const look of [...this.#waiters]) look();
  }

  /** Resolves to what `find` first returns that is truthy. */
  until(find, what = find) {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.#waiters.delete(look);
        const last = this.items.slice(-8).map((item) => JSON.stringify(item).slice(0, 200));
        reject(new Error(`${this.name} never showed ${what}. Its last items:\n${last.join("\n")}`));
      }, PATIENCE_MS).unref();
      const look = () => {
        const found = find(this.items);
        if (!found) return;
        clearTimeout(timer);
        this.#waiters.delete(look);
        resolve(found);
      };
      this.#waiters.add(look);
      look();
    });
  }

  /** The first matching item that no earlier `next` has returned. */
  next(pattern) {
    return this.until((items) => {
      const item = items.find((each) => !this.#taken.has(each) && matches(each, pattern));
      if (item) this.#taken.add(item);
      return item;
    }, JSON.stringify(pattern, (_, value) => (value instanceof RegExp || typeof value === "function" ? String(value) : value)));
  }

  all(pattern) {
    return this.items.filter((item) => matches(item, pattern));
  }
}

function matches(value, pattern) {
  if (pattern instanceof RegExp) return pattern.test(value);
  if (typeof pattern === "function") return pattern(value);
  if (typeof pattern !== "object" || pattern === null) return value === pattern;
  return value != null && Object.entries(pattern).every(([key, part]) => matches(value[key], part));
}
