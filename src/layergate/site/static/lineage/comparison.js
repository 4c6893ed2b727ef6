// Models side by side. In each part the rows that differ come first, and are marked.
const ABSENT = "—";

// A row is a label, a cell for each model, and whether they differ.
function attributeRows(nodes) {
  return Object.keys(attributesOf(nodes[0])).map((label) => {
    const cells = nodes.map((node) => attributesOf(node)[label] ?? ABSENT);
    return { label, cells, differs: new Set(cells).size > 1 };
  });
}

// A type that is not known differs from no other.
function columnRows(nodes) {
  return [...new Set(nodes.flatMap((node) => node.names))].map((label) => {
    const columns = nodes.map((node) => node.columns.get(label));
    const cells = columns.map((column, index) => (column ? column.type ?? "present" : nodes[index].isComplete ? ABSENT : "not known"));
    const types = new Set(columns.map((column) => column?.type?.toLowerCase()).filter(Boolean));
    return { label, cells, differs: types.size > 1 || columns.includes(undefined) };
  });
}

function ruleRows(nodes) {
  return [...new Set(nodes.flatMap((node) => node.rules))].map((rule) => {
    const cells = nodes.map((node) => (node.rules.includes(rule) ? rule.severity : ABSENT));
    return { label: rule.sentence, cells, differs: cells.includes(ABSENT) };
  });
}

function comparedPart(title, rows, width) {
  const differing = rows.filter(({ differs }) => differs);
  const summary = rows.length ? `${differing.length} of ${rows.length} ${differing.length === 1 ? "differs" : "differ"}` : "none";
  const line = ({ label, cells, differs }) =>
    element(
      "tr",
      { className: differs ? "differs" : "" },
      element("th", { scope: "row" }, differs && element("mark", { title: "differs" }, "≠"), ...withBreaks(label)),
      ...cells.map((cell) => element("td", {}, cell)),
    );
  const heading = element("tr", { className: "part" }, element("th", { colSpan: width + 1, scope: "rowgroup" }, `${title}: ${summary}`));
  return element("tbody", {}, heading, ...[...differing, ...rows.filter(({ differs }) => !differs)].map(line));
}

function comparisonOf(nodes, restyle) {
  const remove = (node) => button("Remove", () => restyle({ compared: toggled(nodes, node) }), { ariaLabel: `Remove ${node.name}` });
  const owner = (node) => element("div", { className: "quiet" }, node.owner);
  const heads = nodes.map((node) => element("th", { scope: "col" }, element("a", { href: node.page }, breakable(node.name)), " ", remove(node), owner(node)));
  const corner = element("td", {}, nodes.length === 1 && "Choose another model and press Compare, or Shift-click it.");
  const parts = nodes.length > 1 ? Object.entries({ Columns: columnRows, Rules: ruleRows, Facts: attributeRows }) : [];
  return element("table", {}, element("thead", {}, element("tr", {}, corner, ...heads)), ...parts.map(([title, rowsOf]) => comparedPart(title, rowsOf(nodes), nodes.length)));
}
