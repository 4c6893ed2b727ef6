// Draws a trace as SVG. Names reach the page only as text nodes, and are wrapped but never cut.
const TONES = {
  good: ["published", "loaded"],
  warn: ["warning", "stale", "interrupted", "late feed", "not loaded", "held"],
  bad: ["blocked", "error", "failed", "not released", "missing days", "incomplete"],
};
const MARKS = { good: "✓", warn: "!", bad: "✕", none: "–" };
const BOX = { left: 9, right: 5, line: 15, text: 96, longestWord: 170, columns: 6 };
const FONTS = { name: "12.5px system-ui, sans-serif", mark: "11px system-ui, sans-serif", note: "11.5px system-ui, sans-serif" };
const IN_A_BOX = new Map([[ROWS, "its rows"], [FILES, "its files"], [JOIN, "in a join"], [ANY, "any column"], [OTHER, "other columns"]]);
const ARROW = 7;
const RULERS = new Map(Object.entries(FONTS).map(([kind, font]) => [kind, Object.assign(document.createElement("canvas").getContext("2d"), { font })]));

function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function age(node) {
  if (node.hours === null) return "age unknown";
  return node.hours < 48 ? `${Math.round(node.hours)}h old` : `${Math.round(node.hours / 24)}d old`;
}

// A class, and the same in words.
function colourOf(node, colour) {
  if (colour === "level") return [node.level, node.level];
  if (colour === "freshness") return [node.freshness, age(node)];
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(node.state)) ?? "none";
  return [tone, `${MARKS[tone]} ${node.state}`];
}

function widthOf(text, kind) {
  return RULERS.get(kind).measureText(text).width;
}

// The pieces of a name, after each of which a line may end.
function wordsOf(name) {
  return name.split(/(?<=[^_. ][_. ])/);
}

function wrapped(text, kind) {
  const room = Math.max(BOX.text, Math.min(widthOf(text, kind) / 2.5, BOX.longestWord)); // a long name gets a wider box
  const lines = [];
  for (const word of wordsOf(text).flatMap((word) => (widthOf(word, kind) > BOX.longestWord ? [...word] : [word]))) {
    lines.push(lines.length && widthOf(lines.at(-1) + word, kind) <= room ? lines.pop() + word : word);
  }
  return lines;
}

// The lines in a node's box, and the size that they need.
function boxOf(node, names, colour) {
  const labels = [...names].filter((name) => name !== WHOLE).map((name) => [IN_A_BOX.get(name) ?? name, IN_A_BOX.has(name)]);
  if (labels.length > BOX.columns) labels.splice(BOX.columns - 1, Infinity, [`${labels.length - BOX.columns + 1} more in the list`, true]);
  const lines = [
    ...wrapped(node.name, "name").map((text) => ({ text, kind: "name" })),
    { text: colourOf(node, colour)[1], kind: "mark" },
    ...labels.flatMap(([label, isRemark]) => wrapped(label, "note").map((text, row) => ({ text, kind: "note", isRemark, isFirst: !row }))),
  ];
  let y = 1;
  for (const line of lines) line.y = y += BOX.line + (line.isFirst ? 5 : 0);
  const widest = Math.max(...lines.map(({ text, kind }) => widthOf(text, kind)), BOX.text * 0.8);
  return { lines, width: Math.ceil(widest) + BOX.left + BOX.right, height: y + 7 };
}

function drawNode({ node, lines, x, y, width, height }, view) {
  const [tone, words] = colourOf(node, view.colour);
  const flags = [node === view.focus && "focused", view.compared.includes(node) && "compared"].filter(Boolean);
  const top = (height - lines.at(-1).y - 7) / 2; // a box with many edges is taller than its text
  return shape(
    "g",
    { class: ["node", tone, ...flags].join(" "), transform: `translate(${x} ${y})`, tabindex: 0, role: "button", "data-key": node.key },
    shape("title", {}, `${node.name}, ${words}`),
    shape("rect", { class: "frame", width, height, rx: 4 }),
    shape("rect", { class: "side", width: 4, height, rx: 2 }),
    ...lines.filter(({ isFirst }) => isFirst).map((line) => shape("path", { class: "divider", d: `M4 ${top + line.y - 13}H${width - 1}` })),
    ...lines.map(({ text, kind, isRemark, y }) => shape("text", { class: isRemark ? "note remark" : kind, x: BOX.left, y: top + y }, text)),
  );
}

// The points come in pairs: across a gap between two columns the edge bends, and within a column it runs straight.
function drawEdge({ parent, child, points }) {
  const [tipX, tipY] = points.at(-1);
  const heading = Math.sign(tipX - points[0][0]);
  const base = tipX - heading * ARROW;
  const turns = [...points.slice(0, -1), [base, tipY]].map(([x, y], index) => {
    if (index % 2 === 0) return `${index ? "L" : "M"}${x} ${y}`;
    const [fromX, fromY] = points[index - 1];
    const reach = (x - fromX) * 0.4;
    return `C${fromX + reach} ${fromY} ${x - reach} ${y} ${x} ${y}`;
  });
  return shape(
    "g",
    { class: heading > 0 ? "edge" : "edge backward", "data-from": parent.key, "data-to": child.key },
    shape("title", {}, `${parent.name} → ${child.name}`),
    ...["reach", "line"].map((part) => shape("path", { class: part, d: turns.join("") })),
    shape("path", { class: "arrow", d: `M${tipX} ${tipY}L${base} ${tipY - 3.5}v7z` }),
  );
}

function layoutOf({ shown, edges }, colour) {
  return layOut(new Map([...shown].map(([node, names]) => [node, boxOf(node, names, colour)])), edges);
}

function draw(world, view, { places, lanes, routes, bounds }) {
  world.replaceChildren(
    ...lanes.flatMap(({ layer, x, width }) => [
      shape("rect", { class: "lane", x, y: -SPACE.heading, width, height: bounds.height - 16, rx: 6 }),
      shape("text", { class: "layer", x: x + SPACE.lane, y: -14 }, layer.toUpperCase()),
    ]),
    shape("g", {}, ...routes.map(drawEdge)),
    shape("g", {}, ...[...places.values()].sort((a, b) => a.x - b.x || a.y - b.y).map((place) => drawNode(place, view))),
  );
}

// Picks out an edge, or all the edges of a node, with the nodes at their ends.
function highlight(world, target) {
  const key = target?.closest(".node")?.dataset.key;
  const edges = [...world.querySelectorAll(".edge")].filter((edge) => edge.contains(target) || [edge.dataset.from, edge.dataset.to].includes(key));
  const ends = new Set(edges.flatMap(({ dataset }) => [dataset.from, dataset.to]));
  for (const lit of world.querySelectorAll(".lit")) lit.classList.remove("lit");
  for (const lit of [...edges, ...[...world.querySelectorAll(".node")].filter((node) => ends.has(node.dataset.key))]) lit.classList.add("lit");
}

// The drawing as a file, with the page's styles written into it.
function exported(world, { x, y, width, height }) {
  const copy = world.cloneNode(true);
  copy.removeAttribute("transform");
  const originals = world.querySelectorAll("*");
  copy.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(originals[index]);
    for (const key of ["fill", "stroke", "stroke-width", "stroke-dasharray", "font-size", "font-family", "font-style", "font-weight"]) {
      element.setAttribute(key, style.getPropertyValue(key));
    }
  });
  const paper = shape("rect", { x, y, width, height, fill: getComputedStyle(world.parentNode).backgroundColor });
  const file = shape("svg", { viewBox: [x, y, width, height].join(" "), width, height }, paper, copy);
  return new Blob([new XMLSerializer().serializeToString(file)], { type: "image/svg+xml" });
}
