for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement, table = heading.closest("table");
    const isAscending = heading.getAttribute("aria-sort") !== "ascending";
    for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
    const getSortKey = (row) => row.cells[heading.cellIndex].dataset.sort;
    const compare = heading.classList.contains("number")
      ? (a, b) => getSortKey(a) - getSortKey(b)
      : (a, b) => getSortKey(a).localeCompare(getSortKey(b));
    const rows = [...table.tBodies[0].rows].sort((a, b) => (isAscending ? compare(a, b) : compare(b, a)));
    table.tBodies[0].append(...rows);
  });
}
