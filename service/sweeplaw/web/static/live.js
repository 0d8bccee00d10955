// Keeps a page in step with its address and with the server: fetches it again, and changes what has changed.
const page = (() => {
  const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
  const banner = document.getElementById("trouble");
  const OFFLINE = "The server does not answer, so this page may be out of date. Trying again…";
  const COMPLAINT_MILLISECONDS = 10_000;
  let latest = 0;
  let complaint = { until: 0 };
  let holds = 0;

  // One that is about an action passes, and one that is about the server lasts until that answers.
  function complain(message, lasts = false) {
    complaint = { lasts, until: lasts ? 0 : performance.now() + COMPLAINT_MILLISECONDS };
    banner.textContent = message ?? "";
    banner.hidden = !message;
    lock();
  }

  function lock() {
    const isLocked = holds > 0 || Boolean(complaint.lasts);
    for (const button of document.querySelectorAll("[data-post], [data-delete]")) button.disabled = isLocked;
  }

  // No action can be taken meanwhile.
  async function holding(work) {
    holds += 1;
    lock();
    try {
      await work();
    } finally {
      holds -= 1;
      lock();
    }
  }

  // In place, so that tables keep their scrolling and fields their focus.
  function morph(shown, content) {
    const options = { morphStyle: "innerHTML", ignoreActiveValue: document.activeElement.matches("input") };
    idiomorph.Idiomorph.morph(shown, content, options);
  }

  function swap(fresh, asked) {
    for (const region of fresh.querySelectorAll("[data-region]")) {
      const shown = document.getElementById(region.id);
      if (!shown) return location.reload();
      // An update that nobody asked for must not wipe a form that is being filled in.
      if (!asked && shown.matches("details[open] form")) fresh.body.dataset.stamp = "";
      else if (shown.matches("script")) shown.textContent = region.textContent;
      else morph(shown, [...region.childNodes]);
    }
    document.title = fresh.title;
    Object.assign(document.body.dataset, fresh.body.dataset);
  }

  async function refresh(asked = true) {
    const turn = ++latest;
    if (asked) document.body.ariaBusy = "true";
    try {
      const headers = { Accept: "text/html", "X-Refresh": "1", "X-Stamp": asked ? "" : document.body.dataset.stamp };
      const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(120_000) });
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      if (turn !== latest) return;
      if (response.redirected || response.status === 404) return location.reload();
      if (!response.ok) return complain(fresh.querySelector(".problem")?.textContent ?? OFFLINE, true);
      if (response.status !== 204) swap(fresh, asked);
      const wasAway = Boolean(complaint.lasts);
      if (performance.now() > complaint.until) complain(null);
      lock();
      document.dispatchEvent(new CustomEvent("refreshed", { detail: { wasAway } }));
    } catch {
      if (turn === latest) complain(OFFLINE, true);
    } finally {
      if (turn === latest) document.body.ariaBusy = null;
    }
  }

  function change(edit) {
    const url = new URL(location);
    edit(url.searchParams);
    history.replaceState(null, "", url);
    complain(null);
    return refresh();
  }

  async function call(method, url, body, headers) {
    const response = await fetch(url, { method, body, headers }).catch(() => null);
    if (response?.ok) return response;
    const problem = await response?.json().catch(() => null);
    complain(problem?.detail ?? OFFLINE, !problem);
    return null;
  }

  // Leaving stops the updates, or one could reload a page that is gone.
  function leave(address) {
    latest = NaN;
    document.body.ariaBusy = "true";
    location.assign(address);
  }

  (async () => {
    let took = 0;
    if (document.querySelector("[data-loading]")) await refresh();
    for (;;) {
      // The server's cores also train, so a page that is slow to make is asked for less often.
      await pause(Math.max(1000, 10 * took));
      if (document.hidden || document.body.ariaBusy || holds) continue;
      const started = performance.now();
      await refresh(false);
      took = Math.min(performance.now() - started, 3000);
    }
  })();
  document.addEventListener("visibilitychange", () => document.hidden || document.body.ariaBusy || refresh(false));
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

  return { refresh, change, complain, call, holding, morph, leave, pause };
})();
