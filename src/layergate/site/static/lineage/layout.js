// A lane per layer. In a crowded one, a model stands to the right of those that it reads.
const BOX = { width: 126, height: 52, rowGap: 24, columnGap: 26 };
const CROWDED = 8;

function layOut(nodes) {
  const places = new Map(nodes.map((node) => [node, { node }]));
  const depthOf = (node) => {
    const inLayer = node.parents.filter((parent) => parent.layer === node.layer && places.has(parent));
    return (places.get(node).depth ??= Math.max(-1, ...inLayer.map(depthOf)) + 1);
  };
  const columns = [];
  const lanes = [];
  let x = 0;
  for (const layer of new Set(GRAPH.layers)) {
    const members = nodes.filter((node) => node.layer === layer).sort((a, b) => depthOf(a) - depthOf(b));
    const byDepth = Map.groupBy(members, (node) => (members.length > CROWDED ? depthOf(node) : 0));
    const left = x;
    for (const depth of [...byDepth.keys()].sort((a, b) => a - b)) {
      const column = byDepth.get(depth).map((node) => places.get(node));
      for (const place of column) place.x = x;
      columns.push(column);
      x += BOX.width + BOX.columnGap;
    }
    if (byDepth.size) lanes.push({ layer, x: left - 10, width: x - left - BOX.columnGap + 20 });
  }

  // Sorting each column by where its neighbours are, there and back, removes most crossings.
  const pitch = BOX.height + BOX.rowGap;
  const height = pitch * Math.max(1, ...columns.map((column) => column.length));
  const stack = (column) => column.forEach((place, row) => (place.y = pitch * (Math.floor((height / pitch - column.length) / 2) + row)));
  columns.forEach(stack);
  for (const side of ["parents", "children", "parents"]) {
    for (const column of side === "parents" ? columns : columns.toReversed()) {
      for (const place of column) {
        const heights = place.node[side].filter((other) => places.has(other) && places.get(other).x !== place.x).map((other) => places.get(other).y);
        place.pull = heights.length ? heights.reduce((sum, y) => sum + y) / heights.length : place.y;
      }
      stack(column.sort((a, b) => a.pull - b.pull || a.depth - b.depth));
    }
  }
  return { places, lanes, bounds: { x: -20, y: -44, width: Math.max(x + 14, 100), height: height + 54 } };
}
