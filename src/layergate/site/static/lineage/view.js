// The view, which lives in the URL so that a link shares it.
const NODES = GRAPH.nodes;
const BY_KEY = new Map(NODES.map((node) => [node.key, node]));
for (const node of NODES) Object.assign(node, { children: [], columns: new Map(node.columns) });
for (const node of NODES) {
  node.parents = node.parents.map((index) => NODES[index]);
  for (const parent of node.parents) parent.children.push(node);
}

function readView() {
  const query = new URLSearchParams(location.hash.slice(1));
  const camera = (query.get("camera") ?? "").split(",").map(Number);
  return {
    focus: BY_KEY.get(query.get("focus")),
    column: query.get("column") ?? "",
    direction: ["up", "down"].includes(query.get("direction")) ? query.get("direction") : "",
    colour: ["freshness", "level"].includes(query.get("colour")) ? query.get("colour") : "",
    all: query.has("all"),
    compared: query.getAll("compare").map((key) => BY_KEY.get(key)).filter(Boolean),
    camera: camera.length === 3 && camera.every(Number.isFinite) && camera[2] > 0 ? camera : null,
  };
}

function addressOf(view) {
  const { focus, column, direction, colour, all, camera } = view;
  const named = Object.entries({ focus: focus?.key, column, direction, colour, all, camera: camera?.join() });
  const compared = view.compared.map((node) => ["compare", node.key]);
  return `#${new URLSearchParams([...named.filter(([, value]) => value), ...compared])}`;
}
