// What stands around the drawing: search results, the focused model, and the comparison.
const MATCHES = 12;

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function button(label, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, label);
}

function attributesOf(node) {
  return {
    State: node.state,
    Level: node.level,
    Layer: node.layer,
    "Built as": node.kind,
    Owner: node.owner,
    "Data to": node.day,
    "Last build": node.built,
    Rules: node.rules,
    Columns: node.columns.size || null,
  };
}

function matchesFor(text, go) {
  const wanted = text.trim().toLowerCase();
  if (!wanted) return [];
  const found = NODES.flatMap((focus) => [
    { focus, column: "", own: focus.name.toLowerCase(), label: focus.name },
    ...[...focus.columns.keys()].map((column) => ({ focus, column, own: column, label: `${focus.name}.${column}` })),
  ]).filter(({ own, label }) => (wanted.includes(".") ? label.toLowerCase() : own).includes(wanted));
  const rank = ({ own, column }) => 2 * (own !== wanted) + Boolean(column);
  const best = found.sort((a, b) => rank(a) - rank(b)).slice(0, MATCHES);
  const rest = found.length ? found.length > MATCHES && `${found.length - MATCHES} more. Type table.column to narrow.` : "Nothing matches.";
  return [...best.map(({ focus, column, label }) => button(label, () => go({ focus, column }))), rest && element("div", { className: "quiet" }, rest)].filter(Boolean);
}

function toggled(list, node) {
  return list.includes(node) ? list.filter((other) => other !== node) : [...list, node];
}

function panelFor(view, { shown, hidden }, go, restyle) {
  const { focus, column } = view;
  if (!focus) {
    const help = "Choose a model to trace it, or search for a column. Shift-click models to compare them. Drag to pan, scroll to zoom.";
    return [element("p", {}, NODES.length ? help : "There are no models yet.")];
  }
  const facts = Object.entries(attributesOf(focus)).filter(([, value]) => value !== null && value !== undefined);
  const roots = [...shown].filter(([node, columns]) => !node.parents.length && columnsNote(columns));
  const choice = (name) => button(name, () => go({ column: name === column ? "" : name }), { className: "column", ariaPressed: name === column });
  return [
    element("h2", {}, element("a", { href: focus.page }, focus.name)),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))])),
    element("p", {}, button(view.compared.includes(focus) ? "Stop comparing" : "Compare", () => restyle({ compared: toggled(view.compared, focus) }))),
    hidden > 0 && element("p", {}, "The nearest are shown. ", button(`Show ${hidden} more`, () => go({ all: true }))),
    roots.length > 0 && element("h3", {}, `${column} comes from`),
    ...roots.map(([node, columns]) => element("div", { className: "root" }, `${node.name}: ${columnsNote(columns)}`)),
    focus.columns.size > 0 && element("h3", {}, "Trace a column"),
    ...[...focus.columns.keys()].map(choice),
  ].filter(Boolean);
}

function comparisonOf(nodes, restyle) {
  const row = (cell, values) => element("tr", {}, ...values.map((value) => element(cell, {}, value)));
  const remove = (node) => button("Remove", () => restyle({ compared: toggled(nodes, node) }));
  const cells = (node) => [element("a", { href: node.page }, node.name), ...Object.values(attributesOf(node)).map((value) => String(value ?? "")), remove(node)];
  return element("table", {}, row("th", ["Model", ...Object.keys(attributesOf(nodes[0])), ""]), ...nodes.map((node) => row("td", cells(node))));
}
