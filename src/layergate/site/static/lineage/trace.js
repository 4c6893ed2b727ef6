// Follows a model or a column up and down. A step is a node and one of its columns, or what stands in place of one.
const NEAREST = 40;

function stepsAbove({ node, name }) {
  if (name === WHOLE) return node.parents.map((parent) => ({ node: parent, name }));
  if (name === ROWS) return node.rowsFrom.map((parent) => ({ node: parent, name }));
  const columns = name === ANY ? [...node.columns.values()] : [node.columns.get(name)].filter(Boolean);
  const steps = (origins, isJoinKey) => origins.map(([index, name]) => ({ node: NODES[index], name, isJoinKey }));
  return columns.flatMap((column) => [...steps(column.inputs, false), ...steps(column.joinKeys, true)]);
}

// A reader that filters, groups or inner-joins by a column has its ROWS reached, and so has every reader of that one.
function stepsBelow({ node, name }) {
  const isIn = (origins) => origins.some(([index, used]) => NODES[index] === node && (used === name || used === ANY));
  const reachedIn = (child) => {
    if (name === WHOLE || child.kind === "product") return [WHOLE];
    if (name === ROWS) return child.reads.includes(node) ? [ROWS] : [];
    if (name === JOIN) return [];
    const names = [...child.columns.values()].filter((column) => isIn(column.inputs) || isIn(column.joinKeys)).map((column) => column.name);
    if (isIn(child.deciding)) return [...names, ROWS];
    return !names.length && isIn(child.joinedOn) ? [JOIN] : names;
  };
  return node.children.flatMap((child) => reachedIn(child).map((name) => ({ node: child, name })));
}

// The steps, nearest first and each with the one that led to it; the names reached in each node; and the nodes next to each.
function walk(start, next) {
  const [steps, names, links] = [[start], new Map([[start.node, new Set([start.name])]]), new Map()];
  for (const from of steps) {
    if (!links.has(from.node)) links.set(from.node, new Set());
    for (const step of next(from)) {
      if (!names.has(step.node)) names.set(step.node, new Set());
      if (!names.get(step.node).has(step.name)) steps.push({ ...step, from });
      names.get(step.node).add(step.name);
      links.get(from.node).add(step.node);
    }
  }
  return { steps, names, links };
}

// Where a column's values begin.
function rootsOf(node, name) {
  const giving = (step) => (step.name === ANY ? [] : stepsAbove(step).filter(({ isJoinKey }) => !isJoinKey));
  return walk({ node, name }, giving).steps.filter((step) => !giving(step).length);
}

// `shown` maps each node to be drawn to the names reached in it. An edge is a parent and its child.
function trace({ focus, column, direction, all }) {
  if (!focus) {
    const edges = NODES.flatMap((node) => node.parents.map((parent) => [parent, node]));
    return { shown: new Map(NODES.map((node) => [node, new Set()])), edges, hidden: 0 };
  }
  const start = { node: focus, name: column };
  const above = direction === "down" ? null : walk(start, stepsAbove);
  const below = direction === "up" ? null : walk(start, stepsBelow);
  const reached = [above, below].filter(Boolean).map(({ names }) => [...names]);
  const shown = new Map(reached.flatMap((side) => (all ? side : side.slice(0, NEAREST + 1))));
  const isFollowed = (parent, child) => above?.links.get(child)?.has(parent) || below?.links.get(parent)?.has(child);
  const edges = [...shown.keys()].flatMap((node) => node.parents.filter((parent) => shown.has(parent) && isFollowed(parent, node)).map((parent) => [parent, node]));
  return { shown, edges, above, below, hidden: new Map(reached.flat()).size - shown.size };
}
