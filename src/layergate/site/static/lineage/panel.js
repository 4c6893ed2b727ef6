// What stands beside the drawing: the focused model, and its trace as a list.
const BEFORE_ABOVE = new Map([[FILES, "the files of "], [ANY, "may use any column of "], [OTHER, "may use an unknown column of "]]);
const AFTER_BELOW = new Map([[ROWS, ": its rows depend on it"], [JOIN, ": in a join"], [OTHER, ": may use it in other columns"]]);

function attributesOf(node) {
  return {
    State: node.state,
    Owner: node.owner,
    Level: node.level,
    Layer: node.layer,
    "Built as": node.kind,
    "Data to": node.day,
    Updated: node.updated,
  };
}

function toggled(list, node) {
  return list.includes(node) ? list.filter((other) => other !== node) : [...list, node];
}

// Why a trace ends at a column that is not a source's.
function remarkOn({ node, name }) {
  const column = node.columns.get(name);
  if (!column || name === OTHER || ["source", "seed"].includes(node.kind)) return "";
  return column.isUntraced ? ": it reads something that cannot be traced" : column.inputs.length ? "" : ": the model itself makes it";
}

// The words before and after a step's name.
function wordsAbove(step) {
  if (step.name === ROWS) return [step.from.name === ROWS ? "rows from " : "counts the rows of ", ""];
  return [BEFORE_ABOVE.get(step.name) ?? (step.isJoinKey ? "joined on " : ""), remarkOn(step)];
}

function wordsBelow({ node, name }) {
  if (node.kind === "product") return ["", node.owner ? `, a product of ${node.owner}` : ", a product"];
  return ["", AFTER_BELOW.get(name) ?? ""];
}

function stepLine(tag, view, { node, name }, [before, after], properties = {}) {
  const column = node.names.includes(name) ? name : WHOLE;
  return element(tag, properties, before, traceLink(view, node, column, column ? `${node.name}.${column}` : node.name), after);
}

// Selecting the list first leaves it ready for Ctrl-C where the browser allows no clipboard.
function copyButton(title, list) {
  const copy = ({ target }) => {
    getSelection().selectAllChildren(list);
    navigator.clipboard?.writeText([...list.children].map((line) => line.textContent).join("\n")).then(() => (target.textContent = "Copied"), () => {});
  };
  return button("Copy", copy, { ariaLabel: `Copy the ${title.toLowerCase()} list` });
}

function traceList(title, view, { steps, names }, wordsOfStep) {
  const order = new Map([...names.keys()].map((node, position) => [node, position]));
  const position = ({ node }) => order.get(node) + (node.kind === "product" ? order.size : 0);
  const lines = steps.slice(1).sort((a, b) => position(a) - position(b)).map((step) => stepLine("li", view, step, wordsOfStep(step)));
  const list = element("ul", { id: title.toLowerCase() }, ...lines);
  const alone = `Nothing in this project${wordsOfStep === wordsAbove ? remarkOn(steps[0]) : ""}.`;
  if (!lines.length) return [element("h3", {}, title), element("p", { className: "quiet" }, alone)];
  return [element("div", { className: "heading" }, element("h3", {}, title), copyButton(title, list)), list];
}

function rootLines(view) {
  const line = (step) => stepLine("p", view, step, step.name === ROWS ? ["the rows of ", ""] : wordsAbove(step), { className: "root" });
  return [element("h3", {}, "Comes from"), ...rootsOf(view.focus, view.column).map(line)];
}

// What decides the rows of each table on a column's way, besides the columns that give it its values.
function shapingLines(view, above) {
  const line = (node, ...said) => element("li", {}, traceLink(view, node, WHOLE, node.name), ...said);
  const listed = (links) => links.flatMap((link, position) => [position > 0 && ", ", link]);
  const lines = [...above.names.keys()].flatMap((node) => [
    node.groupedBy.length > 0 &&
      line(node, " groups by ", ...listed(node.groupedBy.map(([index, name]) => stepLine("span", view, { node: NODES[index], name }, ["", ""])))),
    node.tracked.length > 0 &&
      line(node, " starts a version when one of these changes: ", ...listed(node.tracked.map((name) => traceLink(view, node, name, name)))),
    ...node.removing.map((rule) => line(node, ` sets rows aside by the rule: ${rule.sentence}`)),
  ]);
  return lines.some(Boolean) ? [element("h3", {}, "What shapes its rows"), element("ul", { id: "shaping" }, ...lines)] : [];
}

function columnChoices(view) {
  const { focus, column } = view;
  const choice = (name) => traceLink(view, focus, name, name, { ariaCurrent: name === column });
  return [
    focus.names.length > 0 && element("h3", {}, "Trace a column"),
    element("div", { className: "columns" }, ...focus.names.map(choice)),
    !focus.isComplete && element("p", { className: "quiet" }, "It may have more columns, which its SQL and YAML do not name."),
  ];
}

function panelFor(view, { above, below, hidden }, go, restyle) {
  const { focus, column } = view;
  if (!focus) {
    const help = "Choose a model to trace it, or find a column. Shift-click models to compare them. Drag to pan; scroll or pinch to zoom.";
    return [element("p", {}, NODES.length ? help : "There are no models yet.")];
  }
  const compare = () => {
    restyle({ compared: toggled(view.compared, focus) });
    if (view.compared.includes(focus)) document.querySelector("#comparison tr").scrollIntoView({ block: "center" });
  };
  const facts = Object.entries(attributesOf(focus)).filter(([, value]) => value);
  const about = [element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])), ...columnChoices(view)];
  const lists = [...(above ? traceList("Upstream", view, above, wordsAbove) : []), ...(below ? traceList("Downstream", view, below, wordsBelow) : [])];
  return [
    element("h2", {}, element("a", { href: focus.page }, breakable(focus.name)), column && ".", column && breakable(column)),
    column && element("p", { className: "quiet" }, [focus.state, focus.owner].filter(Boolean).join(" · ")),
    element(
      "p",
      { className: "actions" },
      button(view.compared.includes(focus) ? "Stop comparing" : "Compare", compare),
      column && button("Whole table", () => go({ column: WHOLE })),
      hidden > 0 && button(`Draw ${hidden} more`, () => go({ all: true })),
    ),
    ...(column ? [...(above?.steps.length > 1 ? rootLines(view) : []), ...lists, ...(above ? shapingLines(view, above) : []), element("h3", {}, "The table"), ...about] : [...about, ...lists]),
  ].filter(Boolean);
}
