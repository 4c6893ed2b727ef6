// Which nodes a view shows. Each maps to the columns by which the trace reaches it.
const NEAREST = 40;
const ANY = "*";

function originsOf(node, column) {
  if (column === ANY) return [...[...node.columns.values()].flat(), ...node.rest, ...node.passes.map((index) => [index, ANY])];
  return node.columns.get(column) ?? [...node.passes.map((index) => [index, column]), ...node.rest];
}

function columnsAbove(node, column) {
  return originsOf(node, column).map(([index, name]) => [NODES[index], name]);
}

// An empty name stands for a reader that takes no value from the column, but filters, joins or groups by it.
function columnsBelow(node, column) {
  if (!column) return node.children.map((child) => [child, ""]);
  const reads = (origins) => origins.some(([index, name]) => NODES[index] === node && (name === column || [name, column].includes(ANY)));
  return node.children.flatMap((child) => {
    const names = [...child.columns].filter(([, origins]) => reads(origins)).map(([name]) => name);
    if (!child.columns.has(column) && child.passes.some((index) => NODES[index] === node)) names.push(column);
    if (reads(child.rest)) names.push(ANY);
    if (child.kind === "product" || reads(child.deciding)) names.push("");
    return names.map((name) => [child, name]);
  });
}

function walk(start, column, step) {
  const found = new Map([[start, new Set([column])]]);
  const queue = [[start, column]];
  for (const [node, name] of queue) {
    for (const [next, nextName] of step(node, name)) {
      if (!found.has(next)) found.set(next, new Set());
      if (!found.get(next).has(nextName)) queue.push([next, nextName]);
      found.get(next).add(nextName);
    }
  }
  return [...found];
}

function trace({ focus, column, direction, all }) {
  if (!focus) return { shown: new Map(NODES.map((node) => [node, new Set()])), hidden: 0 };
  const above = column ? columnsAbove : (node) => node.parents.map((parent) => [parent, ""]);
  const sides = [direction !== "down" && above, direction !== "up" && columnsBelow].filter(Boolean);
  const reached = sides.map((step) => walk(focus, column, step));
  const shown = new Map(reached.flatMap((side) => (all ? side : side.slice(0, NEAREST))));
  return { shown, hidden: new Map(reached.flat()).size - shown.size };
}
