// The dialog that creates or changes a rubric item.
import { describeFailure, parsePoints, postJson } from "./requests.js";

// `onSaved` receives the id of a new item, or null if an existing one changed.
export function openItemEditor(button, onSaved) {
  const main = button.closest("main");
  const dialog = main.querySelector("dialog");
  const form = dialog.querySelector("form");
  const alert = form.querySelector("[role=alert]");
  const { comment, points, is_retired } = form.elements;
  const item = JSON.parse(button.dataset.item);
  comment.value = item.comment ?? "";
  points.value = item.points ?? "";
  is_retired.checked = Boolean(item.is_retired);
  is_retired.closest("label").hidden = !item.id;
  alert.textContent = "";
  form.querySelector(".usage").textContent = item.id
    ? `A change applies to every student who has this item (${button.dataset.count} when this page was loaded).`
    : "The item is applied to this student, and offered for all others.";
  form.querySelector(".cancel").onclick = () => dialog.close();
  let isSaving = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isSaving) return;
    isSaving = true;
    try {
      const reply = await postJson(`${main.dataset.url}rubric-items`, {
        id: item.id,
        revision: item.revision,
        criterion: button.closest("form").dataset.key,
        comment: comment.value,
        points: parsePoints(points.value),
        is_retired: is_retired.checked,
      });
      if (reply.isConflict) item.revision = reply.revision;
      if (!reply.ok) throw new Error(reply.message);
      await onSaved(item.id ? null : reply.id);
      dialog.close();
    } catch (error) {
      alert.textContent = describeFailure(error);
    } finally {
      isSaving = false;
    }
  };
  dialog.showModal();
}
