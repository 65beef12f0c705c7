const POLL_MILLISECONDS = 300;
const { work, file } = document.querySelector("main").dataset;
const form = document.querySelector("form");
const progressLine = document.querySelector("#progress");
let hasUnsavedEdits = false;

function showProgress(message, isRunning) {
  progressLine.textContent = message;
  for (const button of form.querySelectorAll("button")) button.disabled = isRunning;
}

async function fetchProgress(url, options) {
  try {
    const response = await fetch(url, options);
    return { has_failed: !response.ok, ...(await response.json()) };
  } catch {
    const message = "The server did not answer. Copy your edits, and run grader review again.";
    return { has_failed: true, message };
  }
}

async function followRegrade(progress) {
  while (progress.is_running) {
    showProgress(progress.message, true);
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    progress = await fetchProgress("fix-progress");
  }
  showProgress(progress.message, false);
  if (!progress.has_failed) {
    hasUnsavedEdits = false;
    location.replace("fix");
  }
}

async function requestRegrade(method, body) {
  showProgress("Sending.", true);
  const headers = { "Content-Type": "application/json" };
  await followRegrade(await fetchProgress("fix", { method, headers, body: JSON.stringify(body) }));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { deduction, comment } = form.elements;
  requestRegrade("POST", {
    work,
    file,
    cells: [...form.querySelectorAll("[name=cell]")].map((editor) => editor.value),
    adapter: form.querySelector("textarea[name=adapter]")?.value ?? "",
    deduction: deduction.value,
    comment: comment.value,
  });
});
form.addEventListener("input", () => (hasUnsavedEdits = true));
document.querySelector("#remove")?.addEventListener("click", () => requestRegrade("DELETE"));
addEventListener("beforeunload", (event) => hasUnsavedEdits && event.preventDefault());

for (const button of document.querySelectorAll("[data-source]")) {
  button.addEventListener("click", () => {
    const section = document.getElementById(button.dataset.target);
    const editor = section.querySelector("textarea");
    section.open = hasUnsavedEdits = true;
    editor.value = button.dataset.source;
    editor.focus();
  });
}

function selectErrorLine(section) {
  const editor = section.querySelector("textarea");
  // Python numbers a cell's lines from its first non-blank one.
  const lines = editor.value.split("\n");
  const index = lines.findIndex((line) => line.trim()) + Number(section.dataset.errorLine) - 1;
  const start = lines.slice(0, index).reduce((length, line) => length + line.length + 1, 0);
  editor.focus({ preventScroll: true });
  editor.setSelectionRange(start, start + (lines[index]?.length ?? 0));
  editor.scrollTop = (editor.scrollHeight * (index - 3)) / lines.length;
}

document.querySelectorAll("[data-error-line]").forEach(selectErrorLine);
fetchProgress("fix-progress").then((progress) =>
  progress.is_running ? followRegrade(progress) : showProgress(progress.message, false),
);
