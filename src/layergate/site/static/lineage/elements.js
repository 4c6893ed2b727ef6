// Makes HTML. Names reach the page only as text nodes.
function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function button(label, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, label);
}

function withBreaks(text) {
  return wordsOf(text).flatMap((word) => [word, element("wbr")]);
}

// A name that wraps after a dot if it can, or else after an underscore, and is copied in one piece.
function breakable(name) {
  const part = (text) => element("span", { className: "unbroken" }, ...withBreaks(text));
  return element("span", {}, ...name.split(/(?<=\.)/).map(part));
}

// A link to the trace of a model or a column.
function traceLink(view, focus, column, label, properties = {}) {
  return element("a", { href: addressOf({ ...view, focus, column, all: false, camera: null }), ...properties }, breakable(label));
}
