// Draws a layout as SVG. Names reach the page only as text nodes.
const TONES = {
  good: ["published"],
  warn: ["warning", "stale", "interrupted", "late feed"],
  bad: ["blocked", "error", "failed", "not released", "missing days", "incomplete"],
};
const MARKS = { good: "✓", warn: "!", bad: "✕", none: "–" };

function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function age(node) {
  if (node.hours === null) return "no update known";
  return node.hours < 48 ? `${Math.round(node.hours)}h old` : `${Math.round(node.hours / 24)}d old`;
}

// A class, and the same in words.
function colourOf(node, colour) {
  if (colour === "level") return [node.level, node.level];
  if (colour === "freshness") return [node.hours === null ? "none" : node.hours <= 26 ? "good" : node.hours <= 72 ? "warn" : "bad", age(node)];
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(node.state)) ?? "none";
  return [tone, `${MARKS[tone]} ${node.state}`];
}

function columnsNote(columns) {
  return [...columns].filter(Boolean).map((name) => (name === ANY ? "any column" : name)).join(", ");
}

function clipped(text, letters) {
  return text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
}

// On two lines, broken after an underscore or a dot where that fits.
function wrapped(name, letters = 15) {
  if (name.length <= letters) return [name];
  const cut = name.slice(0, letters).search(/[_.][^_.]*$/) + 1 || letters;
  const rest = name.slice(cut);
  return [name.slice(0, cut), rest.length > letters ? `…${rest.slice(1 - letters)}` : rest];
}

function drawNode({ node, x, y }, view, columns) {
  const [tone, words] = colourOf(node, view.colour);
  const flags = [node === view.focus && "focused", view.compared.includes(node) && "compared"].filter(Boolean);
  const note = columnsNote(columns);
  return shape(
    "g",
    { class: ["node", tone, ...flags].join(" "), transform: `translate(${x} ${y})`, tabindex: 0, role: "button", "data-key": node.key },
    shape("title", {}, [node.name, words, note].filter(Boolean).join(", ")),
    shape("rect", { class: "frame", width: BOX.width, height: BOX.height, rx: 4 }),
    shape("rect", { class: "side", width: 4, height: BOX.height, rx: 2 }),
    ...wrapped(node.name).map((line, row) => shape("text", { x: 10, y: 16 + 15 * row }, line)),
    shape("text", { class: "note mark", x: 10, y: 46 }, words),
    note && shape("text", { class: "note", x: 2, y: BOX.height + 12 }, clipped(note, 22)),
  );
}

function draw(world, view, shown) {
  const layout = layOut([...shown.keys()]);
  const { places, lanes, bounds } = layout;
  const edges = [...places.values()].flatMap((to) =>
    to.node.parents.filter((parent) => places.has(parent)).map((parent) => {
      const from = places.get(parent);
      const [x, y, end] = [from.x + BOX.width, from.y + BOX.height / 2, to.y + BOX.height / 2];
      if (from.x === to.x) return `M${to.x} ${y + 8}C${to.x - 20} ${y + 8} ${to.x - 20} ${end} ${to.x} ${end}`;
      const turn = (left, top, next) => `C${left + BOX.columnGap / 2} ${top} ${left + BOX.columnGap / 2} ${next} ${left + BOX.columnGap} ${next}`;
      if (to.x - x === BOX.columnGap) return `M${x} ${y}${turn(x, y, end)}`;
      const gap = to.y - 5; // a longer edge runs between two rows, so that it seems to enter no box on its way
      return `M${x} ${y}${turn(x, y, gap)}H${to.x - BOX.columnGap}${turn(to.x - BOX.columnGap, gap, end)}`;
    }),
  );
  world.replaceChildren(
    ...lanes.flatMap(({ layer, x, width }) => [
      shape("rect", { class: "lane", x, y: -34, width, height: bounds.height - 20, rx: 6 }),
      shape("text", { class: "layer", x: x + 10, y: -14 }, layer.toUpperCase()),
    ]),
    shape("path", { class: "edge", d: edges.join("") }),
    ...[...places.values()].sort((a, b) => a.x - b.x || a.y - b.y).map((place) => drawNode(place, view, shown.get(place.node))),
  );
  return layout;
}

// The drawing as a file, with the page's styles written into it.
function exported(world, { x, y, width, height }) {
  const copy = world.cloneNode(true);
  copy.removeAttribute("transform");
  const originals = world.querySelectorAll("*");
  copy.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(originals[index]);
    for (const key of ["fill", "stroke", "stroke-width", "stroke-opacity", "font-size", "font-family", "font-weight"]) {
      element.setAttribute(key, style.getPropertyValue(key));
    }
  });
  const paper = shape("rect", { x, y, width, height, fill: getComputedStyle(world.parentNode).backgroundColor });
  const file = shape("svg", { viewBox: [x, y, width, height].join(" "), width, height }, paper, copy);
  return new Blob([new XMLSerializer().serializeToString(file)], { type: "image/svg+xml" });
}
