// The graph, and the view of it, which lives in the URL so that a link shares it.
// These stand in place of a column. Real names are in lower case.
const [ANY, ROWS, FILES, OTHER, JOIN, WHOLE] = ["*", "ROWS", "FILES", "OTHER", "JOIN", ""];
const NODES = GRAPH.nodes;
const BY_KEY = new Map(NODES.map((node) => [node.key, node]));
for (const node of NODES) {
  for (const list of ["parents", "reads", "rowsFrom"]) node[list] = node[list].map((index) => NODES[index]);
  node.names = node.columns.map(({ name }) => name).filter((name) => name !== OTHER);
  node.columns = new Map(node.columns.map((column) => [column.name, { joinKeys: [], ...column }]));
  for (const list of ["rules", "removing"]) node[list] = node[list].map((index) => GRAPH.rules[index]);
  node.children = [];
}
for (const node of NODES) for (const parent of node.parents) parent.children.push(node);

// `unknown` has what the link names and the project lacks, each with the node that was to have it, if it is a column.
function readView() {
  const query = new URLSearchParams(location.hash.slice(1));
  const [focus, column] = [BY_KEY.get(query.get("focus")), (query.get("column") ?? "").toLowerCase()];
  const unknown = [...new Set([query.get("focus"), ...query.getAll("compare")])].filter((key) => key && !BY_KEY.has(key)).map((name) => ({ name }));
  const isColumn = focus?.names.includes(column);
  if (focus && column && !isColumn) unknown.push({ name: query.get("column"), node: focus });
  const camera = (query.get("camera") ?? "").split(",").map(Number);
  return {
    focus,
    column: isColumn ? column : WHOLE,
    unknown,
    direction: ["up", "down"].includes(query.get("direction")) ? query.get("direction") : "",
    colour: ["freshness", "level"].includes(query.get("colour")) ? query.get("colour") : "",
    all: query.has("all"),
    compared: [...new Set(query.getAll("compare"))].map((key) => BY_KEY.get(key)).filter(Boolean),
    camera: !unknown.length && camera.length === 3 && camera.every(Number.isFinite) && camera[2] > 0 ? camera : null,
  };
}

function addressOf(view) {
  const { focus, column, direction, colour, all, camera } = view;
  const named = Object.entries({ focus: focus?.key, column, direction, colour, all, camera: camera?.join() });
  const compared = view.compared.map((node) => ["compare", node.key]);
  return `#${new URLSearchParams([...named.filter(([, value]) => value), ...compared])}`;
}
