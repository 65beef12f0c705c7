import { openItemEditor } from "./item_editor.js";
import { focusEssay, forwardKeys, reloadReport, scrollEssay } from "./panes.js";
import { DisconnectedError, parsePoints, postJson, sendRequest } from "./requests.js";

const RETRY_MILLISECONDS = 1000;
let main, status, manualForms, currentForm, retryTimer;
// Saves go one at a time, in order, and leaving the page waits for them.
let saveQueue = Promise.resolve();
const hasUnsavedForm = () => document.querySelector("form.unsaved");
const listItemBoxes = (form) => [...form.querySelectorAll("[name=rubric_item]")];
const findForm = (key) => [...main.querySelectorAll("form[data-key]")].find((form) => form.dataset.key === key);

function selectForm(form) {
  currentForm?.classList.remove("current");
  currentForm = form ?? currentForm;
  currentForm?.classList.add("current");
}

// The fields as typed, in the shape of a stored mark.
function readFields(form) {
  const { points, comment, reason, closed } = form.elements;
  return {
    points: points?.value ?? "",
    comment: comment?.value,
    reason: closed ? (closed.checked ? reason.value || "Reviewed." : "") : reason?.value,
    note: closed ? reason.value : undefined,
    rubric_items: listItemBoxes(form).filter((box) => box.checked).map((box) => box.value),
  };
}

function readMark(form) {
  const fields = readFields(form);
  return { ...fields, key: form.dataset.key, work: form.closest("main").dataset.work, points: parsePoints(fields.points) };
}

function formatMark(form, { points, comment, reason, note, rubric_items }) {
  const findLabel = (id) => listItemBoxes(form).find((box) => box.value === id)?.labels[0].querySelector("span");
  const items = rubric_items.map((id) => findLabel(id)?.textContent ?? "a new rubric item");
  return [points, ...items, comment, reason || note].filter((part) => part || part === 0).join(" · ") || "(empty)";
}

function fillForm(form, mark) {
  const { points, comment, reason, closed } = form.elements;
  if (points) points.value = mark.points ?? "";
  if (comment) comment.value = mark.comment;
  if (reason) reason.value = mark.reason || mark.note || "";
  if (closed) closed.checked = Boolean(mark.reason);
  for (const box of listItemBoxes(form)) box.checked = mark.rubric_items.includes(box.value);
}

// A draft outlives the tab. It keeps its revision, so that it cannot replace a newer mark.
const getDraftKey = (form) => JSON.stringify([main.dataset.class, main.dataset.url, form.dataset.key]);

function storeDraft(form) {
  form.classList.add("unsaved");
  const draft = { ...readFields(form), revision: form.dataset.revision, work: main.dataset.work };
  try {
    localStorage.setItem(getDraftKey(form), JSON.stringify(draft));
  } catch {
    // Storage is full. The form still holds the text, and leaving the page asks first.
  }
}

function discardDraft(form) {
  form.classList.remove("unsaved");
  localStorage.removeItem(getDraftKey(form));
}

function restoreDraft(form) {
  const draft = JSON.parse(localStorage.getItem(getDraftKey(form)));
  if (!draft) return;
  fillForm(form, draft);
  form.dataset.revision = draft.revision;
  form.classList.add("unsaved");
  form.closest("details")?.setAttribute("open", "");
  if (draft.work === main.dataset.work) saveForm(form);
  else showError("What you typed was for an earlier submission. Check it, then leave the field to save it.");
}

function showGrade({ grade, final_score_notice, totals }) {
  main.querySelector("#grade").textContent = grade;
  const notice = main.querySelector("#final-score-notice");
  notice.hidden = !final_score_notice;
  notice.querySelector("span").textContent = final_score_notice;
  for (const total of main.querySelectorAll(".total")) total.textContent = totals[total.closest("form").dataset.key] ?? "";
  reloadReport();
}

// The form keeps its outdated revision, so no write succeeds until the user has chosen.
function showConflict(form, { saved, revision }) {
  if (!form.querySelector(".conflict")) form.append(main.querySelector("#conflict").content.cloneNode(true));
  const panel = form.querySelector(".conflict");
  panel.querySelector(".saved-value").textContent = formatMark(form, saved) + (saved.marker && ` (by ${saved.marker})`);
  panel.querySelector(".local-value").textContent = formatMark(form, readFields(form));
  panel.querySelector(".save-local").onclick = async () => {
    await saveQueue;
    form.dataset.revision = revision;
    saveForm(form);
  };
  panel.querySelector(".keep-saved").onclick = async () => {
    await saveQueue;
    // Without a checkbox for a newer rubric item, the next save would drop that item.
    const isComplete = saved.rubric_items.every((id) => listItemBoxes(form).some((box) => box.value === id));
    if (isComplete) form.dataset.revision = revision;
    fillForm(form, saved);
    discardDraft(form);
    panel.remove();
    if (!isComplete) await refreshMarks().catch(showFailure);
    showStatus("Kept the saved mark.");
  };
}

function showStatus(message) {
  status.textContent = hasUnsavedForm() ? "Another change is not saved yet." : message;
  status.className = hasUnsavedForm() ? "none" : "full";
}

function showError(message) {
  status.textContent = `Not saved. ${message}`;
  status.className = "none";
}

function showFailure(error) {
  if (hasUnsavedForm()) showError(error.message);
  if (!(error instanceof DisconnectedError)) return;
  main.querySelector("#disconnected").hidden = false;
  retryTimer ??= setTimeout(reconnect, RETRY_MILLISECONDS);
}

async function reconnect() {
  const isConnected = await sendRequest("/style.css", { cache: "no-store" }).catch(() => false);
  retryTimer = isConnected ? undefined : setTimeout(reconnect, RETRY_MILLISECONDS);
  if (!isConnected) return;
  main.querySelector("#disconnected").hidden = true;
  main.querySelectorAll("form.unsaved").forEach(saveForm);
}

function saveForm(form) {
  const { url } = form.closest("main").dataset;
  storeDraft(form);
  status.textContent = "Saving…";
  saveQueue = saveQueue.then(async () => {
    try {
      const fields = JSON.stringify(readFields(form));
      const reply = await postJson(url, { ...readMark(form), revision: Number(form.dataset.revision) });
      if (reply.grade) showGrade(reply);
      if (reply.isConflict) showConflict(form, reply);
      if (!reply.ok) throw new Error(reply.message);
      form.dataset.revision = reply.revision;
      if (fields === JSON.stringify(readFields(form))) discardDraft(form);
      else storeDraft(form);
      form.querySelectorAll(".stale, .conflict").forEach((element) => element.remove());
      showStatus(reply.message);
    } catch (error) {
      showFailure(error);
    }
  });
}

function bindForm(form) {
  form.addEventListener("input", () => storeDraft(form));
  // Not on "change", which a field that is typed in and put back as it was never sends.
  form.addEventListener("focusout", () => {
    if (form.isConnected && form.classList.contains("unsaved")) saveForm(form);
  });
  form.addEventListener("change", ({ target }) => {
    if (target.type === "checkbox") saveForm(form);
  });
  form.addEventListener("focusin", () => {
    if (manualForms.includes(form)) selectForm(form);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    saveForm(form);
  });
  form.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    const { points, comment, item } = button?.dataset ?? {};
    const fields = form.elements;
    if (points) fields.points.value = Number(points);
    if (comment) fields.comment.value = `${fields.comment.value}\n${comment}`.trim();
    if (points || comment) saveForm(form);
    if (item) openItemEditor(button, showSavedItem);
  });
  restoreDraft(form);
}

async function fetchPage(url) {
  const response = await sendRequest(url);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Replace the forms and leave the essay where it is. Unsaved text returns from its draft.
async function refreshMarks() {
  await saveQueue;
  const page = await fetchPage(location.href);
  if (page.querySelector("main")?.dataset.work !== main.dataset.work) return location.reload();
  const [previous, next] = [main, page].map((root) => root.querySelector(".marks"));
  const { scrollTop } = previous, key = currentForm?.dataset.key;
  next.querySelector("#overrides").open = previous.querySelector("#overrides").open;
  previous.replaceWith(next);
  next.scrollTop = scrollTop;
  for (const selector of ["#grade", "#final-score-notice span"]) {
    main.querySelector(selector).textContent = page.querySelector(selector).textContent;
  }
  initializeForms();
  selectForm(findForm(key));
  reloadReport();
}

async function showSavedItem(newItemId) {
  await refreshMarks().catch(showFailure);
  main.querySelector("dialog").close();
  main.querySelector("h1").focus();
  showStatus("Saved the rubric item.");
  listItemBoxes(main).find((box) => box.value === newItemId)?.click();
}

// Swapping the page's content takes half as long as loading another page.
async function navigateTo(url) {
  // Nothing may be marked meanwhile: it could be meant for either student.
  main.inert = true;
  await saveQueue;
  const next = hasUnsavedForm() ? null : await fetchPage(url).catch(showFailure);
  main.inert = false;
  if (!next) return;
  const content = next.querySelector("main.marking");
  if (!content) return location.assign(url);
  history.pushState(null, "", url);
  document.title = next.title;
  main.replaceWith(content);
  initializePage();
  main.querySelector("h1").focus();
}

function initializeForms() {
  manualForms = [...main.querySelectorAll("form.manual")];
  currentForm = undefined;
  selectForm(main.querySelector("form.assigned") ?? manualForms[0]);
  main.querySelectorAll("form[data-key]").forEach(bindForm);
}

function initializePage() {
  main = document.querySelector("main");
  status = main.querySelector("#saved");
  initializeForms();
  forwardKeys(main, handleKeyDown);
  main.querySelector("#final-score-notice button").addEventListener("click", () => {
    const form = findForm("final_score");
    form.elements.points.value = "";
    saveForm(form);
  });
  for (const link of main.querySelectorAll("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      navigateTo(link.href);
    });
  }
}

function findAction({ key, code, shiftKey }) {
  const clickInForm = (selector) => () => currentForm?.querySelector(selector)?.click();
  const digit = /^(?:Digit|Numpad)([1-9])$/.exec(code)?.[1];
  if (digit) return clickInForm(shiftKey ? `[data-digit="${digit}"]` : `.levels button:nth-child(${digit})`);
  if (shiftKey && /^[a-z]$/i.test(key)) return clickInForm(`.rubric-item:not([hidden]) [data-letter="${key.toUpperCase()}"]`);
  const control = [...main.querySelectorAll("[data-shortcut]")].find((c) => c.dataset.shortcut === key);
  if (control) return () => control.click();
  return {
    j: () => selectForm(manualForms[manualForms.indexOf(currentForm) + 1]),
    k: () => selectForm(manualForms[manualForms.indexOf(currentForm) - 1]),
    s: () => {
      currentForm?.elements.points.focus();
      currentForm?.elements.points.select();
    },
    c: () => currentForm?.elements.comment.focus(),
    i: clickInForm(".add-item"),
    e: focusEssay,
  }[key];
}

function handleKeyDown(event) {
  const { key, target } = event;
  if (main.inert || main.querySelector("dialog").open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("textarea, input:not([type=checkbox])")) {
    if (key !== "Escape" && (key !== "Enter" || target.matches("textarea"))) return;
    event.preventDefault();
    return target.blur();
  }
  // A frame that has the focus scrolls by itself.
  if (target.ownerDocument === document && scrollEssay(key)) return event.preventDefault();
  const action = findAction(event);
  if (!action) return;
  event.preventDefault();
  action();
}

addEventListener("popstate", () => location.reload());
addEventListener("beforeunload", (event) => {
  if (hasUnsavedForm()) event.preventDefault();
});
addEventListener("keydown", handleKeyDown);
initializePage();
