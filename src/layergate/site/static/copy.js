// Selecting the text first leaves it ready for Ctrl-C where the browser allows no clipboard.
for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => {
    const snippet = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(snippet);
    navigator.clipboard?.writeText(snippet.textContent).then(() => (button.textContent = "Copied"), () => {});
  });
}
