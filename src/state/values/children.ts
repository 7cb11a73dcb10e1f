// The values directly inside an object, for walks that replace some of them.

export function isObject(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}

/** A map gives each key and then its value. Bytes give nothing. */
export function childrenOf(parent: object): unknown[] {
  if (parent instanceof Map) return [...(parent as Map<unknown, unknown>)].flat();
  if (parent instanceof Set) return [...(parent as Set<unknown>)];
  return ArrayBuffer.isView(parent) ? [] : (Object.values(parent) as unknown[]);
}

export function shallowCopy(parent: object): object {
  if (parent instanceof Map) return new Map(parent);
  if (parent instanceof Set) return new Set(parent);
  if (Array.isArray(parent)) return Object.assign(new Array<unknown>(parent.length), parent);
  const prototype = Object.getPrototypeOf(parent) as object | null;
  return Object.setPrototypeOf({ ...parent }, prototype) as object;
}

/** Changes `parent` in place, and keeps the order of its children. */
export function replaceChildren(parent: object, replace: (child: unknown) => unknown): void {
  if (ArrayBuffer.isView(parent)) return;
  if (parent instanceof Map || parent instanceof Set) return replaceEntries(parent, replace);
  const fields = parent as Record<string, unknown>;
  for (const name of Object.keys(fields)) {
    const child = fields[name];
    const replacement = replace(child);
    // A frozen object refuses without an error. The caller finds the child still there.
    if (!Object.is(replacement, child)) Reflect.set(fields, name, replacement);
  }
}

function replaceEntries(
  parent: Map<unknown, unknown> | Set<unknown>,
  replace: (child: unknown) => unknown,
): void {
  const children = childrenOf(parent);
  const replaced = children.map((child) => replace(child));
  if (replaced.every((child, index) => Object.is(child, children[index]))) return;
  parent.clear();
  if (parent instanceof Set) for (const item of replaced) parent.add(item);
  else for (let at = 0; at < replaced.length; at += 2) parent.set(replaced[at], replaced[at + 1]);
}
