// Places boxes in columns, with a lane of columns for each layer. An edge has a track of its own in each column that it
// crosses, and a port of its own at each end, so that it passes behind no box and joins no other edge.
const SPACE = { box: 14, track: 9, port: 9, column: 30, widestColumn: 320, lane: 8, heading: 34 };
const SWEEPS = 16;

// `sizes` maps each node to its width and height. A route is the points of an edge, from the parent to the child.
function layOut(sizes, edges) {
  const places = new Map([...sizes].map(([node, size]) => [node, { node, ...size, left: [], right: [] }]));
  const columns = inColumns(places, edges);
  const chains = edges.map(([parent, child]) => chainBetween(places.get(parent), places.get(child), columns));
  for (const place of places.values()) place.height = Math.max(place.height, SPACE.port * place.left.length, (SPACE.port / 2) * place.right.length);
  untangle(columns);
  align(columns);
  const lanes = spread(columns);
  const routes = edges.map(([parent, child], index) => ({ parent, child, points: pointsOf(chains[index], parent) }));
  const bottom = columns.flat().reduce((lowest, place) => Math.max(lowest, place.y + place.height), 0);
  const right = lanes.length ? lanes.at(-1).x + lanes.at(-1).width : 100;
  return { places, lanes, routes, bounds: { x: -16, y: -SPACE.heading - 8, width: right + 24, height: bottom + SPACE.heading + 28 } };
}

// Within its layer, a node stands to the right of all that it reads.
function inColumns(places, edges) {
  for (const place of places.values()) place.depth = 0;
  const inLayer = edges.filter(([parent, child]) => parent.layer === child.layer).map((edge) => edge.map((node) => places.get(node)));
  for (let moved = true; moved; ) {
    moved = false;
    for (const [parent, child] of inLayer) if (child.depth <= parent.depth) [child.depth, moved] = [parent.depth + 1, true];
  }
  const columns = [];
  for (const layer of new Set(GRAPH.layers)) {
    const first = columns.length;
    for (const place of places.values()) if (place.node.layer === layer) (columns[(place.column = first + place.depth)] ??= []).push(place);
  }
  return columns;
}

// The two boxes from left to right, with a track in each column between them.
function chainBetween(parent, child, columns) {
  const [first, last] = parent.column < child.column ? [parent, child] : [child, parent];
  const tracks = columns.slice(first.column + 1, last.column).map((column) => {
    column.push({ height: 0, width: 0, left: [], right: [] });
    return column.at(-1);
  });
  const chain = [first, ...tracks, last];
  chain.slice(1).forEach((place, index) => {
    place.left.push(chain[index]);
    chain[index].right.push(place);
  });
  return chain;
}

const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
const middle = (place) => place.y + place.height / 2;

// Sorts each column by where its neighbours are, there and back, and keeps the order with the fewest crossings.
function untangle(columns) {
  const number = (column) => column.forEach((place, row) => (place.rank = (row + 0.5) / column.length));
  columns.forEach(number);
  let best = { crossings: Infinity };
  for (let sweep = 0; sweep < SWEEPS && best.crossings; sweep++) {
    const side = sweep % 2 ? "right" : "left";
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      for (const place of column) if (place[side].length) place.rank = mean(place[side].map(({ rank }) => rank));
      number(column.sort((a, b) => a.rank - b.rank));
    }
    for (const column of columns) swapNeighbours(column, sweep % 4 < 2);
    const crossings = columns.reduce((sum, column) => sum + crossingsAfter(column), 0);
    if (crossings < best.crossings) best = { crossings, columns: columns.map((column) => [...column]) };
  }
  Object.assign(columns, best.columns);
}

// Swaps two places that follow each other wherever their edges then cross less often. To swap on a tie can open a way.
function swapNeighbours(column, onTies) {
  const crossings = (upper, lower) =>
    ["left", "right"].flatMap((side) => upper[side].map((end) => lower[side].filter((other) => other.rank < end.rank).length)).reduce((a, b) => a + b, 0);
  for (let row = 1; row < column.length; row++) {
    const [upper, lower] = [column[row - 1], column[row]];
    const [now, swapped] = [crossings(upper, lower), crossings(lower, upper)];
    if (swapped < now || (onTies && now && swapped === now)) [column[row - 1], column[row], upper.rank, lower.rank] = [lower, upper, lower.rank, upper.rank];
  }
}

function crossingsAfter(column) {
  const ends = []; // of the edges so far, in order
  let crossings = 0;
  for (const rank of column.flatMap((place) => place.right.map(({ rank }) => rank).sort((a, b) => a - b))) {
    const position = ends.findLastIndex((end) => end <= rank) + 1;
    crossings += ends.length - position;
    ends.splice(position, 0, rank);
  }
  return crossings;
}

// Moves everything towards the height of its neighbours, which straightens the edges.
function align(columns) {
  for (const column of columns) settle(column, () => 0);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const [side, otherSide] = sweep % 2 ? ["right", "left"] : ["left", "right"];
    const wanted = (place) => {
      const neighbours = place[side].length ? place[side] : place[otherSide];
      return neighbours.length ? mean(neighbours.map(middle)) : middle(place);
    };
    for (const column of sweep % 2 ? columns.toReversed() : columns) settle(column, wanted);
  }
  const top = columns.reduce((highest, [first]) => Math.min(highest, first.y), Infinity);
  for (const place of columns.flat()) place.y = Math.round(place.y - top);
}

// Keeps the order. Places that would overlap form a block, which stands where its members want to be on average.
function settle(column, wanted) {
  const blocks = [];
  let offset = 0;
  column.forEach((place, row) => {
    const block = { members: [[place, offset]], total: wanted(place) - place.height / 2 - offset };
    offset += place.height + (place.node || column[row + 1]?.node ? SPACE.box : SPACE.track);
    blocks.push(block);
    while (blocks.length > 1 && shiftOf(blocks.at(-2)) > shiftOf(blocks.at(-1))) {
      const { members, total } = blocks.pop();
      blocks.at(-1).members.push(...members);
      blocks.at(-1).total += total;
    }
  });
  for (const block of blocks) for (const [place, offset] of block.members) place.y = shiftOf(block) + offset;
}

const shiftOf = ({ members, total }) => total / members.length;

// Sets each column's x and width, and returns the lanes. Steep edges get a wider gap, in which they stay apart.
function spread(columns) {
  const lanes = [];
  let x = 0;
  for (const column of columns) {
    const width = column.reduce((widest, place) => Math.max(widest, place.width), 0);
    for (const place of column) Object.assign(place, { x, width });
    const { layer } = column.find(({ node }) => node).node;
    if (lanes.at(-1)?.layer !== layer) lanes.push({ layer, x: x - SPACE.lane });
    lanes.at(-1).width = x + width + SPACE.lane - lanes.at(-1).x;
    const climbs = column.flatMap((place) => place.right.map((next) => Math.abs(middle(next) - middle(place))));
    const [steepest = 0, second = 0] = climbs.sort((a, b) => b - a);
    x += width + Math.round(Math.min(Math.max(SPACE.column, steepest / 3, second), SPACE.widestColumn));
  }
  return lanes;
}

function pointsOf(chain, parent) {
  const port = (place, side, neighbour) => {
    const above = place[side].filter((other) => other.y < neighbour.y).length;
    const pitch = Math.min(place.height / place[side].length, 1.5 * SPACE.port);
    return middle(place) + pitch * (above - (place[side].length - 1) / 2);
  };
  const points = chain.slice(1).flatMap((to, index) => {
    const from = chain[index];
    return [[from.x + from.width, port(from, "right", to)], [to.x, port(to, "left", from)]];
  });
  return chain[0].node === parent ? points : points.reverse();
}
