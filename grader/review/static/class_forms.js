// The forms that change many students at once: the split, and a group with one finding.
import { describeFailure, postJson } from "./requests.js";

const status = document.querySelector("#saved");
status.textContent = sessionStorage.getItem("message");
sessionStorage.removeItem("message");

document.querySelector("form")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const fields = Object.fromEntries(new FormData(form));
  if (form.querySelector("[data-student]")) {
    const included = [...form.querySelectorAll("[data-student]:checked")];
    fields.students = Object.fromEntries(included.map((box) => [box.dataset.student, box.value]));
  }
  status.textContent = "Saving…";
  try {
    const reply = await postJson(form.dataset.url, fields);
    if (!reply.ok) throw new Error(reply.message);
    sessionStorage.setItem("message", reply.message);
    location.reload();
  } catch (error) {
    status.textContent = describeFailure(error);
    status.className = "none";
  }
});
