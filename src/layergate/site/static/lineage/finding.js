// Finds models and columns: for the search box, and for a link that names one that does not exist.
const MATCHES = 12;

function matchesFor(text, go) {
  const wanted = text.trim().toLowerCase().replace(/["`]/g, "");
  if (!wanted) return [];
  const isNamed = ({ focus, column, own, label }) =>
    wanted.includes(".")
      ? [label, `${focus.table}${column && "."}${column}`].some((name) => name.toLowerCase().includes(wanted) && (!column || !focus.table.toLowerCase().endsWith(wanted)))
      : own.includes(wanted) || (!column && focus.owner?.toLowerCase().includes(wanted));
  const found = NODES.flatMap((focus) => [
    { focus, column: WHOLE, own: focus.name.toLowerCase(), label: focus.name },
    ...focus.names.map((column) => ({ focus, column, own: column, label: `${focus.name}.${column}` })),
  ]).filter(isNamed);
  const rank = ({ own, column }) => 2 * (own !== wanted) + Boolean(column);
  const best = found.sort((a, b) => rank(a) - rank(b)).slice(0, MATCHES);
  const rest = found.length ? found.length > MATCHES && `${found.length - MATCHES} more. Type table.column to narrow.` : "Nothing matches.";
  return [...best.map(({ focus, column, label }) => button(label, () => go({ focus, column }))), rest && element("div", { className: "quiet" }, rest)].filter(Boolean);
}

// The name that shares the most pairs of letters with the wanted one, if it shares over half.
function nearest(wanted, names) {
  const pairsOf = (name) => new Set([...` ${name.toLowerCase()}`].map((letter, index, all) => letter + all[index + 1]));
  const own = pairsOf(wanted);
  const likeness = (pairs) => (2 * [...pairs].filter((pair) => own.has(pair)).length) / (pairs.size + own.size);
  return names.map((name) => [name, likeness(pairsOf(name))]).filter(([, score]) => score > 0.5).sort((a, b) => b[1] - a[1])[0]?.[0];
}

function noticeOf({ name, node }, view) {
  const near = nearest(name, node ? node.names : [...BY_KEY.keys()]);
  const hint = near ? [" Did you mean ", node ? traceLink(view, node, near, near) : traceLink(view, BY_KEY.get(near), WHOLE, near), "?"] : [];
  if (!node) return element("p", {}, `There is no such model, source or product: ${name}.`, ...hint);
  const lacking = node.isComplete ? `${node.name} has no such column: ${name}.` : `No such column of ${node.name} is known: ${name}. Not all of its columns are known.`;
  return element("p", {}, `${lacking} This is the lineage of the whole table.`, ...hint);
}
