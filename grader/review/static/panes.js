// The report and essay frames. A key that is pressed in a frame does not reach the page.
const LINE_PIXELS = 60;
let isPdfFocusRequested = false;

const getEssayFrame = () => document.querySelector("iframe[name=essay]");
const isPdf = (frame) => frame.contentDocument?.contentType !== "text/html";

export function forwardKeys(main, onKeyDown) {
  for (const frame of main.querySelectorAll("iframe")) {
    const listen = () => {
      frame.contentDocument?.addEventListener("keydown", onKeyDown);
      frame.contentDocument?.defaultView.addEventListener("blur", reclaimFocus);
    };
    frame.addEventListener("load", listen);
    listen();
  }
}

export function reloadReport() {
  const frame = document.querySelector("iframe[title=Report]");
  // A reload keeps the scroll position, but is impossible on an error page or before the first load.
  if (frame.contentDocument?.URL.startsWith("http")) frame.contentWindow.location.reload();
  else frame.contentWindow.location.replace(frame.src);
}

export function focusEssay() {
  const frame = getEssayFrame();
  isPdfFocusRequested = isPdf(frame);
  document.querySelector("#pdf-notice").hidden = !isPdfFocusRequested;
  frame.focus();
}

// The viewer takes a page number only from its URL, and only when it loads.
function turnPdfPage(frame, step) {
  if (!frame.contentDocument) return focusEssay();
  const url = new URL(frame.contentDocument.URL);
  const pageNumber = Math.max(1, Number(url.searchParams.get("page") ?? 1) + step);
  url.searchParams.set("page", pageNumber);
  url.hash = `page=${pageNumber}&view=Fit&navpanes=0`;
  frame.contentWindow.location.replace(url);
}

// Return whether `key` is one that scrolls.
export function scrollEssay(key) {
  const frame = getEssayFrame();
  const page = 0.9 * frame.clientHeight;
  const distance = { ArrowDown: LINE_PIXELS, ArrowUp: -LINE_PIXELS, PageDown: page, PageUp: -page }[key];
  if (!distance) return false;
  if (isPdf(frame)) turnPdfPage(frame, Math.sign(distance));
  else frame.contentWindow.scrollBy(0, distance);
  return true;
}

// The PDF viewer cannot forward keys, so a click in it must not keep the focus.
function reclaimFocus() {
  setTimeout(() => {
    const frame = getEssayFrame();
    if (document.activeElement !== frame || !isPdf(frame)) return;
    if (isPdfFocusRequested) document.querySelector("#pdf-notice").hidden = false;
    else document.querySelector("h1").focus({ preventScroll: true });
  });
}

addEventListener("blur", reclaimFocus);
// Tab may enter the viewer, or the controls after it could not be reached.
addEventListener("keydown", ({ key }) => (isPdfFocusRequested = key === "Tab"), { capture: true });
addEventListener("pointermove", () => (isPdfFocusRequested = false));
addEventListener("focus", () => {
  isPdfFocusRequested = false;
  document.querySelector("#pdf-notice").hidden = true;
});
