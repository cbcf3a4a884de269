const find = (selector) => document.querySelector(selector);
const rows = [...document.querySelectorAll("[data-statuses]")];
const wordsOf = rows.map((row) => (row.dataset.words ?? row.textContent).toLowerCase());

function applyFilter() {
  const words = find("#filter").value.toLowerCase().split(/\s+/);
  const status = find("#status").value;
  rows.forEach((row, index) => {
    const hasStatus = !status || row.dataset.statuses.split(" ").includes(status);
    row.hidden = !(hasStatus && words.every((word) => wordsOf[index].includes(word)));
  });
  find("#shown").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown`;
}
find("search").addEventListener("input", applyFilter);
applyFilter();

if (find("#grid")) {
  const details = JSON.parse(find("#details").textContent);
  find("#grid").addEventListener("click", ({ target: button }) => {
    if (!button.matches("button")) return;
    const column = find("#grid").rows[0].cells[button.closest("td").cellIndex];
    find("dialog h2").textContent = button.closest("tr").cells[0].textContent;
    find("dialog p").textContent = `${button.textContent} on ${column.textContent} (${column.title})`;
    find("dialog pre").textContent = details[button.value];
    find("dialog").showModal();
  });
}
