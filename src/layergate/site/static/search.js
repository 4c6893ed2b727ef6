// The search box in the header. Its index is loaded on first use, so that no page waits for it.
{
  const SHOWN = 30;
  const input = document.getElementById("site-search");
  const list = document.getElementById("site-matches");
  const { root } = input.parentElement.dataset;
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

  let loading;
  const entries = () =>
    (loading ??= new Promise((resolve) => {
      document.head.append(element("script", { src: `${root}static/search-index.js`, onload: resolve }));
    }).then(() =>
      SEARCH_INDEX.flatMap(([name, kind, page, description, columns, table, owner]) => [
        { name, own: name, kind, page, description, table, owner },
        ...columns.map(([column, description]) => ({
          name: `${name}.${column}`,
          own: column,
          kind: "column",
          table: table.replace(/( |$)/g, () => `.${column} `),
          page: `${page}#column-${encodeURIComponent(column)}`,
          description,
        })),
      ]),
    ));

  // Lower is better: the name itself, a part of it, and then the description. A table's name alone finds no columns.
  function rank(entry, words) {
    const [own, name, description] = [entry.own, entry.name, entry.description].map((text) => text.toLowerCase());
    const isColumn = entry.kind === "column";
    if (entry.kind === "incident") return words.join("") === own ? 0 : words[0].startsWith("#") && own.startsWith(words.join("")) ? 2 : null;
    const isQualified = (word) => word.includes(".") && entry.table.toLowerCase().split(" ").some((full) => `.${full}`.endsWith(`.${word}`));
    if (words.every(isQualified)) return 0;
    if (words.every((word) => entry.owner?.toLowerCase().includes(word)) && !name.includes(words[0])) return 3;
    const isOwn = (word) => own.includes(word) || (word.includes(".") && name.lastIndexOf(word) + word.length >= name.length - own.length);
    if (!words.every((word) => name.includes(word) || description.includes(word))) return null;
    if (isColumn && !words.some((word) => isOwn(word) || description.includes(word))) return null;
    const closeness = own === words.join("_") ? 0 : words.every((word) => name.includes(word)) ? 2 : 4;
    return closeness + Number(isColumn);
  }

  function excerpt(text, words) {
    const start = Math.max(0, Math.max(...words.map((word) => text.toLowerCase().indexOf(word))) - 60);
    return `${start ? "…" : ""}${text.slice(start, start + 120)}${text.length > start + 120 ? "…" : ""}`;
  }

  function select(option) {
    for (const other of list.querySelectorAll("a")) other.ariaSelected = String(other === option);
    input.setAttribute("aria-activedescendant", option?.id ?? "");
    option?.scrollIntoView({ block: "nearest" });
  }

  function open(isOpen) {
    list.hidden = !isOpen;
    input.ariaExpanded = String(isOpen);
  }

  async function search() {
    const all = await entries();
    const words = input.value.toLowerCase().replace(/["`]/g, "").split(/\s+/).filter(Boolean);
    const ranked = words.length ? all.map((entry) => [rank(entry, words), entry]) : [];
    const found = ranked.filter(([place]) => place !== null).sort(([a], [b]) => a - b);
    const options = found.slice(0, SHOWN).map(([, { name, kind, page, description, owner }], position) => {
      const option = element("a", { href: root + page, id: `site-match-${position}`, role: "option", tabIndex: -1 });
      const said = [kind, owner, excerpt(description, words)].filter(Boolean).join(" · ");
      option.append(name, element("span", { className: "quiet", textContent: said }));
      return option;
    });
    const note = !found.length ? "No model, column, description, owner or incident matches." : found.length > SHOWN ? `And ${found.length - SHOWN} more.` : "";
    list.replaceChildren(...options, ...(note ? [element("p", { className: "quiet", textContent: note })] : []));
    open(words.length > 0);
    select(options[0]);
  }

  input.addEventListener("focus", search);
  input.addEventListener("input", search);
  input.addEventListener("blur", () => open(false));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // which would blur the box before the click
  list.addEventListener("click", () => input.blur());
  input.addEventListener("keydown", async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) event.preventDefault();
    await entries();
    const options = [...list.querySelectorAll("a")];
    const position = options.findIndex((option) => option.ariaSelected === "true");
    if (step) select(options.at((position + step) % options.length));
    if (event.key === "Enter") options[position]?.click();
    if (event.key === "Escape") input.blur();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, select")) return;
    event.preventDefault();
    input.focus();
  });
}
