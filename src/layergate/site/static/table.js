// Filters and sorts the table of models.
const table = document.querySelector(".sortable");
if (table) {
  const form = document.getElementById("filters");
  const headings = [...table.tHead.rows[0].cells];
  const names = headings.map((heading) => heading.textContent);
  const rows = [...table.tBodies[0].rows];
  const value = (row, name) => {
    const cell = row.cells[names.indexOf(name)];
    return cell.dataset.value ?? cell.textContent.trim();
  };

  for (const name of ["State", "Level", "Layer", "Business", "Owner"]) {
    const select = Object.assign(document.createElement("select"), { name, ariaLabel: name });
    const choices = [...new Set(rows.map((row) => value(row, name)))].filter(Boolean);
    if (name !== "Layer") choices.sort();
    select.append(new Option(`Any ${name.toLowerCase()}`, ""), ...choices.map((choice) => new Option(choice, choice)));
    form.querySelector("output").before(select);
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const wanted = [...new FormData(form)].filter(([, text]) => text);
    const fits = (row, name, text) =>
      name === "Model" ? value(row, name).toLowerCase().includes(text.trim().toLowerCase()) : value(row, name) === text;
    for (const row of rows) row.hidden = !wanted.every(([name, text]) => fits(row, name, text));
    form.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  });

  const collator = new Intl.Collator(undefined, { numeric: true });
  headings.forEach((heading, column) => {
    heading.replaceChildren(Object.assign(document.createElement("button"), { type: "button", textContent: names[column] }));
    heading.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const key = (row) => row.cells[column].dataset.order ?? value(row, names[column]);
      table.tBodies[0].append(...rows.toSorted((a, b) => sign * collator.compare(key(a), key(b))));
    });
  });
}
